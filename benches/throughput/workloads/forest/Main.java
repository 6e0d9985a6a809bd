// A large live set that keeps changing: n trees, which are replaced, grafted onto and compared with scratch trees.

public class Main {
    /** A 32-bit linear congruential generator. */
    static final class Rng {
        private int state = 1;

        int below(int n) {
            state = state * 1664525 + 1013904223;
            return (int) (((long) (state >>> 8) * n) >> 24);
        }
    }

    static final class Node {
        Node left;
        Node right;
        final long value;

        Node(Node left, Node right, long value) {
            this.left = left;
            this.right = right;
            this.value = value;
        }
    }

    static Node build(int depth, long value) {
        if (depth == 0) return new Node(null, null, value);
        Node left = build(depth - 1, value + 1);
        Node right = build(depth - 1, value + 2);
        return new Node(left, right, value);
    }

    static long sum(Node t) {
        return t.left == null ? t.value : t.value + sum(t.left) + sum(t.right);
    }

    public static void main(String[] args) {
        int n = Integer.parseInt(args[0]);
        Rng rng = new Rng();
        Node[] forest = new Node[n];
        for (int slot = 0; slot < n; slot++) forest[slot] = build(4 + slot % 4, slot);
        long checksum = 0;
        for (int step = 0; step < 12 * n; step++) {
            int slot = rng.below(n);
            int depth = 4 + slot % 4;
            int action = rng.below(4);
            if (action == 0) {
                forest[slot] = build(depth, step);
            } else if (action == 1) {
                forest[slot].left.right = build(depth - 2, step);
            } else {
                checksum = (checksum + sum(build(depth, step)) + forest[slot].value) % 1000000007;
            }
        }
        long total = 0;
        for (int slot = 0; slot < n; slot++) total = (total + sum(forest[slot])) % 1000000007;
        System.out.println(checksum + " " + total);
    }
}
