public class Main {
    static final int SIZE = 4096;

    static long state = 1;

    static int below(int n) {
        state = (state * 1664525 + 1013904223) & 0xffffffffL;
        return (int) (((state >> 8) * n) >> 24);
    }

    record Complex(double re, double im) {
        Complex add(Complex o) { return new Complex(re + o.re, im + o.im); }
        Complex sub(Complex o) { return new Complex(re - o.re, im - o.im); }
        Complex mul(Complex o) { return new Complex(re * o.re - im * o.im, re * o.im + im * o.re); }
    }

    static void fft(Complex[] xs, double sign) {
        int n = xs.length;
        for (int i = 1, j = 0; i < n; i++) {
            int bit = n >> 1;
            for (; (j & bit) != 0; bit >>= 1) j ^= bit;
            j ^= bit;
            if (i < j) {
                Complex x = xs[i];
                xs[i] = xs[j];
                xs[j] = x;
            }
        }
        for (int half = 1; half < n; half *= 2) {
            double angle = sign * Math.PI / half;
            Complex step = new Complex(Math.cos(angle), Math.sin(angle));
            for (int start = 0; start < n; start += 2 * half) {
                Complex w = new Complex(1, 0);
                for (int k = start; k < start + half; k++) {
                    Complex even = xs[k], odd = xs[k + half].mul(w);
                    xs[k] = even.add(odd);
                    xs[k + half] = even.sub(odd);
                    w = w.mul(step);
                }
            }
        }
    }

    static Complex[] signal() {
        Complex[] xs = new Complex[SIZE];
        for (int i = 0; i < SIZE; i++) xs[i] = new Complex(below(100), 0);
        return xs;
    }

    public static void main(String[] args) {
        int n = Integer.parseInt(args[0]);
        long checksum = 0;
        for (int round = 0; round < n; round++) {
            Complex[] a = signal(), b = signal();
            fft(a, -1);
            fft(b, -1);
            for (int i = 0; i < SIZE; i++) a[i] = a[i].mul(b[i]);
            fft(a, 1);
            for (Complex x : a) checksum = (checksum * 31 + Math.round(x.re / SIZE)) % 1_000_000_007;
        }
        System.out.println(checksum);
    }
}
