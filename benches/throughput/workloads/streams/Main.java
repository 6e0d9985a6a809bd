import java.util.stream.LongStream;

public class Main {
    public static void main(String[] args) {
        long n = Long.parseLong(args[0]), total = 0;
        for (long i = 0; i < n / 1000; i++) {
            long round = i;
            LongStream squares = LongStream.range(round, round + 1000).filter(x -> x % 3 != 0).map(x -> x * x + round);
            total ^= squares.filter(x -> (x & 4) == 0).map(x -> x >> 1).reduce(0, (sum, x) -> sum + x);
        }
        System.out.println(total);
    }
}
