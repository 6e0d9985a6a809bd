import java.util.Arrays;

public class Main {
    static final int BASE = 1_000_000_000;

    record Big(long[] limbs) {
        static Big of(long value) { return new Big(new long[] {value}); }

        static Big trimmed(long[] limbs) {
            int len = limbs.length;
            while (len > 1 && limbs[len - 1] == 0) len--;
            return new Big(len == limbs.length ? limbs : Arrays.copyOf(limbs, len));
        }

        long limb(int i) { return i < limbs.length ? limbs[i] : 0; }

        Big add(Big other) {
            long[] sum = new long[Math.max(limbs.length, other.limbs.length) + 1];
            long carry = 0;
            for (int i = 0; i < sum.length; i++) {
                long digit = limb(i) + other.limb(i) + carry;
                carry = digit >= BASE ? 1 : 0;
                sum[i] = digit - carry * BASE;
            }
            return trimmed(sum);
        }

        Big mul(Big other) {
            long[] product = new long[limbs.length + other.limbs.length];
            for (int i = 0; i < limbs.length; i++) {
                long a = limbs[i], carry = 0;
                for (int j = 0; j < other.limbs.length; j++) {
                    long digit = product[i + j] + a * other.limbs[j] + carry;
                    product[i + j] = digit % BASE;
                    carry = digit / BASE;
                }
                product[i + other.limbs.length] = carry;
            }
            return trimmed(product);
        }

        long digitSum() {
            long sum = 0;
            for (long limb : limbs) {
                for (long rest = limb; rest > 0; rest /= 10) sum += rest % 10;
            }
            return sum;
        }
    }

    public static void main(String[] args) {
        int n = Integer.parseInt(args[0]);
        Big factorial = Big.of(1);
        for (int i = 2; i <= n; i++) factorial = Big.of(i).mul(factorial);
        Big a = Big.of(0), b = Big.of(1);
        for (int i = 0; i < 10 * n; i++) {
            Big next = a.add(b);
            a = b;
            b = next;
        }
        System.out.println(factorial.digitSum() + " " + a.digitSum() + " " + factorial.mul(a).digitSum());
    }
}
