public class Main {
    static long state = 1;

    static int below(int n) {
        state = (state * 1664525 + 1013904223) & 0xffffffffL;
        return (int) (((state >> 8) * n) >> 24);
    }

    static int distance(String a, String b) {
        int[][] table = new int[a.length() + 1][b.length() + 1];
        for (int i = 0; i <= a.length(); i++) table[i][0] = i;
        for (int j = 0; j <= b.length(); j++) table[0][j] = j;
        for (int i = 1; i <= a.length(); i++) {
            for (int j = 1; j <= b.length(); j++) {
                int change = a.charAt(i - 1) == b.charAt(j - 1) ? 0 : 1;
                table[i][j] = Math.min(Math.min(table[i - 1][j] + 1, table[i][j - 1] + 1), table[i - 1][j - 1] + change);
            }
        }
        return table[a.length()][b.length()];
    }

    public static void main(String[] args) {
        String[] words = new String[Integer.parseInt(args[0])];
        for (int i = 0; i < words.length; i++) {
            StringBuilder word = new StringBuilder();
            for (int left = 60 + below(80); left > 0; left--) word.append("acgt".charAt(below(4)));
            words[i] = word.toString();
        }
        long total = 0;
        for (String a : words) {
            for (String b : words) total += distance(a, b);
        }
        System.out.println(total);
    }
}
