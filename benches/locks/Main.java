import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;

/** The twin of main.still. */
public class Main {
    static class Counter { long n; }

    interface Work { void run(int operations) throws Exception; }

    static volatile long sink;

    static long churn(long x) {
        for (int i = 0; i < 100; i++) x = x * 6364136223846793005L + (x >>> 29);
        return x;
    }

    static void check(boolean holds) {
        if (!holds) throw new AssertionError("wrong result");
    }

    static List<FutureTask<Long>> spawn(int threads, Callable<Long> body) {
        var tasks = new ArrayList<FutureTask<Long>>();
        for (int i = 0; i < threads; i++) tasks.add(new FutureTask<>(body));
        for (var task : tasks) new Thread(task).start();
        return tasks;
    }

    static long sum(List<FutureTask<Long>> tasks) throws Exception {
        long sum = 0;
        for (var task : tasks) sum += task.get();
        return sum;
    }

    static void count(int threads, boolean works, int operations) throws Exception {
        var counter = new Counter();
        sink = sum(spawn(threads, () -> {
            long x = 1;
            for (int i = operations / threads; i > 0; i--) {
                if (works) x = churn(x);
                synchronized (counter) { counter.n++; }
            }
            return x;
        }));
        check(counter.n == operations);
    }

    static void stream(int pairs, int operations) throws Exception {
        var channel = new ArrayBlockingQueue<Long>(64);
        var senders = spawn(pairs, () -> {
            for (int i = operations / pairs; i > 0; i--) channel.put(1L);
            return 0L;
        });
        var receivers = spawn(pairs, () -> {
            long sum = 0;
            for (int i = operations / pairs; i > 0; i--) sum += channel.take();
            return sum;
        });
        check(sum(senders) + sum(receivers) == operations);
    }

    static void rally(int operations) throws Exception {
        var there = new ArrayBlockingQueue<Long>(1);
        var back = new ArrayBlockingQueue<Long>(1);
        var other = spawn(1, () -> {
            for (int i = 0; i < operations; i++) back.put(there.take() + 1);
            return 0L;
        });
        long ball = 0;
        for (int i = 0; i < operations; i++) {
            there.put(ball);
            ball = back.take();
        }
        check(sum(other) + ball == operations);
    }

    static void time(String name, int operations, Work work) throws Exception {
        work.run(operations / 4);
        long start = System.nanoTime();
        work.run(operations);
        System.out.println(name + ": " + (double) (System.nanoTime() - start) / operations);
    }

    public static void main(String[] args) throws Exception {
        time("uncontended lock", 16_000_000, n -> count(1, false, n));
        time("lock, 2 threads", 4_000_000, n -> count(2, false, n));
        time("lock, 8 threads", 4_000_000, n -> count(8, false, n));
        time("lock and work, 2 threads", 800_000, n -> count(2, true, n));
        time("channel, 1 to 1", 1_600_000, n -> stream(1, n));
        time("channel, 4 to 4", 1_600_000, n -> stream(4, n));
        time("round trip", 20_000, Main::rally);
    }
}
