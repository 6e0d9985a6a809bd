import java.io.ByteArrayOutputStream;
import java.util.ArrayList;

public class Main {
    static final int BLOCK = 100_000;

    static long state = 1;

    static int below(int n) {
        state = (state * 1664525 + 1013904223) & 0xffffffffL;
        return (int) (((state >> 8) * n) >> 24);
    }

    sealed interface Tree {}
    record Leaf(byte value) implements Tree {}
    record Fork(Tree zero, Tree one) implements Tree {}
    record Weighted(int weight, Tree tree) {}
    record Code(long bits, int len) {}

    static Tree buildTree(byte[] data) {
        int[] counts = new int[256];
        for (byte b : data) counts[b & 0xff]++;
        ArrayList<Weighted> forest = new ArrayList<>();
        for (int b = 0; b < 256; b++) {
            if (counts[b] > 0) forest.add(new Weighted(counts[b], new Leaf((byte) b)));
        }
        while (forest.size() > 1) {
            forest.sort((a, b) -> Integer.compare(b.weight, a.weight));
            Weighted a = forest.removeLast(), b = forest.removeLast();
            forest.add(new Weighted(a.weight + b.weight, new Fork(a.tree, b.tree)));
        }
        return forest.get(0).tree;
    }

    static void assign(Tree tree, long bits, int len, Code[] codes) {
        if (tree instanceof Fork fork) {
            assign(fork.zero, bits << 1, len + 1, codes);
            assign(fork.one, bits << 1 | 1, len + 1, codes);
        } else {
            codes[((Leaf) tree).value & 0xff] = new Code(bits, len);
        }
    }

    static class BitWriter {
        final ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        long pending;
        int count;

        void write(long bits, int len) {
            pending = pending << len | bits;
            count += len;
            while (count >= 8) {
                count -= 8;
                bytes.write((int) (pending >> count));
            }
        }
    }

    static class BitReader {
        final byte[] bytes;
        int at;

        BitReader(byte[] bytes) { this.bytes = bytes; }

        boolean next() {
            int bit = bytes[at / 8] >> (7 - at % 8) & 1;
            at++;
            return bit == 1;
        }
    }

    static byte[] encode(byte[] data, Tree tree) {
        Code[] codes = new Code[256];
        assign(tree, 0, 0, codes);
        BitWriter writer = new BitWriter();
        for (byte b : data) {
            Code code = codes[b & 0xff];
            writer.write(code.bits, code.len);
        }
        writer.write(0, 7);
        return writer.bytes.toByteArray();
    }

    static byte decodeOne(BitReader reader, Tree tree) {
        while (tree instanceof Fork fork) tree = reader.next() ? fork.one : fork.zero;
        return ((Leaf) tree).value;
    }

    public static void main(String[] args) {
        int n = Integer.parseInt(args[0]);
        long total = 0;
        for (int round = 0; round < n; round++) {
            byte[] data = new byte[BLOCK];
            for (int i = 0; i < BLOCK; i++) data[i] = (byte) (32 + below(1 + below(1 + below(96))));
            Tree tree = buildTree(data);
            byte[] packed = encode(data, tree);
            BitReader reader = new BitReader(packed);
            for (byte b : data) {
                if (decodeOne(reader, tree) != b) throw new AssertionError();
            }
            total += packed.length;
        }
        System.out.println(total);
    }
}
