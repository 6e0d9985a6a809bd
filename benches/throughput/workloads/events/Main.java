import java.util.PriorityQueue;

public class Main {
    static final int STATIONS = 200, JOBS = 1000;

    static long state = 1;

    static int below(int n) {
        state = (state * 1664525 + 1013904223) & 0xffffffffL;
        return (int) (((state >> 8) * n) >> 24);
    }

    record Event(long time, long order, Runnable action) implements Comparable<Event> {
        public int compareTo(Event other) {
            return time != other.time ? Long.compare(time, other.time) : Long.compare(order, other.order);
        }
    }

    static class Simulation {
        long now, scheduled;
        final PriorityQueue<Event> queue = new PriorityQueue<>();

        void after(long delay, Runnable action) { queue.add(new Event(now + delay, ++scheduled, action)); }

        void run(long until) {
            while (!queue.isEmpty() && queue.peek().time <= until) {
                Event event = queue.poll();
                now = event.time;
                event.action.run();
            }
        }
    }

    static class Station {
        long freeAt, served;
    }

    static class Network {
        final Simulation sim = new Simulation();
        final Station[] stations = new Station[STATIONS];
        long waited;

        void travel() {
            Station station = stations[below(STATIONS)];
            sim.after(1 + below(200), () -> arrive(station));
        }

        void arrive(Station station) {
            long arrived = sim.now;
            station.freeAt = Math.max(station.freeAt, arrived) + 1 + below(50);
            sim.after(station.freeAt - arrived, () -> {
                station.served++;
                waited += sim.now - arrived;
                travel();
            });
        }
    }

    public static void main(String[] args) {
        int n = Integer.parseInt(args[0]);
        Network network = new Network();
        for (int i = 0; i < STATIONS; i++) network.stations[i] = new Station();
        for (int i = 0; i < JOBS; i++) network.travel();
        network.sim.run(n * 1000L);
        System.out.println(network.sim.scheduled + " " + network.waited + " " + network.stations[0].served);
    }
}
