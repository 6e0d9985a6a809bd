public class Main {
    static final String PUZZLE = "800000000003600000070090200050007000000045700000100030001000068008500010090000400";
    static final int ALL = 0b11_1111_1110;

    static int boxOf(int cell) { return cell / 27 * 3 + cell % 9 / 3; }

    static class Board {
        final int[] cells = new int[81], rows = new int[9], columns = new int[9], boxes = new int[9];
        long guesses;

        void toggle(int cell, int digit) {
            int bit = 1 << digit;
            cells[cell] ^= digit;
            rows[cell / 9] ^= bit;
            columns[cell % 9] ^= bit;
            boxes[boxOf(cell)] ^= bit;
        }

        int candidates(int cell) {
            return ALL & ~(rows[cell / 9] | columns[cell % 9] | boxes[boxOf(cell)]);
        }

        int tightest() {
            int best = -1, fewest = 10;
            for (int cell = 0; cell < 81; cell++) {
                if (cells[cell] != 0) continue;
                int count = Integer.bitCount(candidates(cell));
                if (count < fewest) {
                    best = cell;
                    fewest = count;
                    if (count <= 1) break;
                }
            }
            return best;
        }

        boolean solve() {
            int cell = tightest();
            if (cell < 0) return true;
            for (int options = candidates(cell); options != 0; options &= options - 1) {
                int digit = Integer.numberOfTrailingZeros(options);
                guesses++;
                toggle(cell, digit);
                if (solve()) return true;
                toggle(cell, digit);
            }
            return false;
        }
    }

    public static void main(String[] args) {
        int n = Integer.parseInt(args[0]);
        long guesses = 0, corners = 0;
        for (int round = 0; round < n; round++) {
            Board board = new Board();
            for (int cell = 0; cell < 81; cell++) {
                int digit = PUZZLE.charAt(cell) - '0';
                if (digit != 0) board.toggle(cell, (digit + round) % 9 + 1);
            }
            if (!board.solve()) throw new AssertionError();
            guesses += board.guesses;
            corners += board.cells[80];
        }
        System.out.println(guesses + " " + corners);
    }
}
