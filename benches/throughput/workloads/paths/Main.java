import java.util.ArrayList;
import java.util.Arrays;
import java.util.PriorityQueue;

public class Main {
    static final int NODES = 20_000;

    static long state = 1;

    static int below(int n) {
        state = (state * 1664525 + 1013904223) & 0xffffffffL;
        return (int) (((state >> 8) * n) >> 24);
    }

    record Edge(int to, long weight) {}
    record Visit(int node, long distance) {}

    static long totalDistance(ArrayList<ArrayList<Edge>> graph, int source) {
        long[] best = new long[NODES];
        Arrays.fill(best, 1L << 40);
        PriorityQueue<Visit> queue = new PriorityQueue<>((a, b) -> Long.compare(a.distance, b.distance));
        best[source] = 0;
        queue.add(new Visit(source, 0));
        long total = 0;
        for (Visit visit; (visit = queue.poll()) != null; ) {
            if (visit.distance > best[visit.node]) continue;
            total += visit.distance;
            for (Edge edge : graph.get(visit.node)) {
                long distance = visit.distance + edge.weight;
                if (distance < best[edge.to]) {
                    best[edge.to] = distance;
                    queue.add(new Visit(edge.to, distance));
                }
            }
        }
        return total;
    }

    public static void main(String[] args) {
        int n = Integer.parseInt(args[0]);
        ArrayList<ArrayList<Edge>> graph = new ArrayList<>();
        for (int node = 0; node < NODES; node++) {
            ArrayList<Edge> edges = new ArrayList<>();
            for (int i = 0; i < 6; i++) edges.add(new Edge(below(NODES), 1 + below(100)));
            graph.add(edges);
        }
        long total = 0;
        for (int source = 0; source < n; source++) total += totalDistance(graph, source);
        System.out.println(total);
    }
}
