public class Main {
    static long state = 1;

    static int below(int n) {
        state = (state * 1664525 + 1013904223) & 0xffffffffL;
        return (int) (((state >> 8) * n) >> 24);
    }

    static final class Node {
        long key, height = 1;
        Node left, right;
    }

    static long height(Node node) { return node == null ? 0 : node.height; }

    static Node measured(Node node) {
        node.height = 1 + Math.max(height(node.left), height(node.right));
        return node;
    }

    static Node turnRight(Node node) {
        Node top = node.left;
        node.left = top.right;
        top.right = measured(node);
        return measured(top);
    }

    static Node turnLeft(Node node) {
        Node top = node.right;
        node.right = top.left;
        top.left = measured(node);
        return measured(top);
    }

    static long lean(Node node) { return height(node.left) - height(node.right); }

    static Node insert(Node node, long key) {
        if (node == null) {
            node = new Node();
            node.key = key;
            return node;
        }
        if (key == node.key) return node;
        if (key < node.key) node.left = insert(node.left, key);
        else node.right = insert(node.right, key);
        if (lean(node) > 1) {
            if (lean(node.left) < 0) node.left = turnLeft(node.left);
            return turnRight(node);
        }
        if (lean(node) < -1) {
            if (lean(node.right) > 0) node.right = turnRight(node.right);
            return turnLeft(node);
        }
        return measured(node);
    }

    static boolean contains(Node node, long key) {
        while (node != null) {
            if (key == node.key) return true;
            node = key < node.key ? node.left : node.right;
        }
        return false;
    }

    public static void main(String[] args) {
        int n = Integer.parseInt(args[0]), found = 0;
        Node tree = null;
        for (int i = 0; i < n; i++) {
            if (i % 20_000 == 0) tree = null;
            tree = insert(tree, below(50_000));
            if (contains(tree, below(50_000))) found++;
        }
        System.out.println(found + " " + height(tree));
    }
}
