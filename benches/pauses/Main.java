/** The twin of main.still. */
public class Main {
    record Node(Node left, Node right) {}

    static volatile Object sink;

    static Node tree(int depth) {
        return depth == 0 ? new Node(null, null) : new Node(tree(depth - 1), tree(depth - 1));
    }

    public static void main(String[] args) {
        var kept = new Node[Integer.parseInt(args[0])];
        java.util.Arrays.setAll(kept, i -> tree(14));
        System.gc();
        kept[0] = tree(14);
        System.gc();
        for (int i = 0; i < 1_000_000; i++) sink = tree(8);
        sink = kept;
    }
}
