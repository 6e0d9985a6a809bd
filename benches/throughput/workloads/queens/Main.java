public class Main {
    record Board(int size, boolean[] columns, boolean[] rising, boolean[] falling) {}

    static long place(Board board, int row) {
        if (row == board.size) return 1;
        long ways = 0;
        for (int column = 0; column < board.size; column++) {
            int up = row + column, down = row - column + board.size;
            if (board.columns[column] || board.rising[up] || board.falling[down]) continue;
            board.columns[column] = board.rising[up] = board.falling[down] = true;
            ways += place(board, row + 1);
            board.columns[column] = board.rising[up] = board.falling[down] = false;
        }
        return ways;
    }

    public static void main(String[] args) {
        int n = Integer.parseInt(args[0]);
        System.out.println(place(new Board(n, new boolean[n], new boolean[2 * n], new boolean[2 * n]), 0));
    }
}
