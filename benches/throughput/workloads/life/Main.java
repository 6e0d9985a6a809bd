public class Main {
    static long state = 1;

    static int below(int n) {
        state = (state * 1664525 + 1013904223) & 0xffffffffL;
        return (int) (((state >> 8) * n) >> 24);
    }

    record Grid(int width, int height, boolean[] cells) {
        boolean alive(int x, int y) { return cells[(y + height) % height * width + (x + width) % width]; }

        int neighbours(int x, int y) {
            int count = 0;
            for (int dy = -1; dy <= 1; dy++) {
                for (int dx = -1; dx <= 1; dx++) {
                    if ((dx != 0 || dy != 0) && alive(x + dx, y + dy)) count++;
                }
            }
            return count;
        }

        Grid step() {
            boolean[] next = new boolean[cells.length];
            for (int y = 0; y < height; y++) {
                for (int x = 0; x < width; x++) {
                    int count = neighbours(x, y);
                    next[y * width + x] = count == 3 || count == 2 && alive(x, y);
                }
            }
            return new Grid(width, height, next);
        }
    }

    public static void main(String[] args) {
        Grid grid = new Grid(200, 150, new boolean[200 * 150]);
        for (int i = 0; i < grid.cells.length; i++) grid.cells[i] = below(3) == 0;
        for (int left = Integer.parseInt(args[0]); left > 0; left--) grid = grid.step();
        int alive = 0;
        for (boolean cell : grid.cells) alive += cell ? 1 : 0;
        System.out.println(alive);
    }
}
