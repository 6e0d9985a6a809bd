public class Main {
    static long state = 1;

    static int below(int n) {
        state = (state * 1664525 + 1013904223) & 0xffffffffL;
        return (int) (((state >> 8) * n) >> 24);
    }

    interface Expr {
        String show();
        long value(long x);
    }

    record Num(long n) implements Expr {
        public String show() { return Long.toString(n); }
        public long value(long x) { return n; }
    }

    record X() implements Expr {
        public String show() { return "x"; }
        public long value(long x) { return x; }
    }

    record Add(Expr a, Expr b) implements Expr {
        public String show() { return "(" + a.show() + "+" + b.show() + ")"; }
        public long value(long x) { return a.value(x) + b.value(x); }
    }

    record Mul(Expr a, Expr b) implements Expr {
        public String show() { return "(" + a.show() + "*" + b.show() + ")"; }
        public long value(long x) { return a.value(x) * b.value(x) % 1000003; }
    }

    static final Expr VARIABLE = new X();

    static Expr grow(int depth) {
        int choice = below(depth == 0 ? 2 : 8);
        if (choice == 0) return new Num(below(1000));
        if (choice == 1) return VARIABLE;
        return choice < 5 ? new Add(grow(depth - 1), grow(depth - 1)) : new Mul(grow(depth - 1), grow(depth - 1));
    }

    static final class Parser {
        final String text;
        int at;

        Parser(String text) { this.text = text; }

        int take() { return text.charAt(at++); }

        boolean atDigit() { return at < text.length() && text.charAt(at) >= 48 && text.charAt(at) <= 57; }

        Expr expr() {
            if (atDigit()) {
                long n = 0;
                while (atDigit()) n = n * 10 + take() - 48;
                return new Num(n);
            }
            if (take() == 120) return VARIABLE;
            Expr left = expr();
            boolean isSum = take() == 43;
            Expr right = expr();
            take();
            return isSum ? new Add(left, right) : new Mul(left, right);
        }
    }

    public static void main(String[] args) {
        long total = 0;
        for (int left = Integer.parseInt(args[0]); left > 0; left--) {
            Expr parsed = new Parser(grow(8).show()).expr();
            for (int x = 0; x < 20; x++) total += parsed.value(x);
        }
        System.out.println(total);
    }
}
