import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;

public class Main {
    static final int NODES = 20_000, EDGES = 100_000;

    static long state = 1;

    static int below(int n) {
        state = (state * 1664525 + 1013904223) & 0xffffffffL;
        return (int) (((state >> 8) * n) >> 24);
    }

    record Edge(int from, int to, int weight) {}

    static class Sets {
        final int[] parent, size;

        Sets(int count) {
            parent = new int[count];
            size = new int[count];
            for (int i = 0; i < count; i++) parent[i] = i;
            Arrays.fill(size, 1);
        }

        int find(int x) {
            if (parent[x] != x) parent[x] = find(parent[x]);
            return parent[x];
        }

        boolean union(int x, int y) {
            int a = find(x), b = find(y);
            if (a == b) return false;
            int small = size[a] < size[b] ? a : b, large = a + b - small;
            parent[small] = large;
            size[large] += size[small];
            return true;
        }
    }

    static long spanningWeight(ArrayList<Edge> edges) {
        edges.sort(Comparator.comparingInt(Edge::weight));
        Sets sets = new Sets(NODES);
        long total = 0;
        for (Edge edge : edges) {
            if (sets.union(edge.from, edge.to)) total += edge.weight;
        }
        return total;
    }

    public static void main(String[] args) {
        int n = Integer.parseInt(args[0]);
        long total = 0;
        for (int round = 0; round < n; round++) {
            ArrayList<Edge> edges = new ArrayList<>();
            for (int i = 0; i < EDGES; i++) edges.add(new Edge(below(NODES), below(NODES), below(1_000_000)));
            total += spanningWeight(edges);
        }
        System.out.println(total);
    }
}
