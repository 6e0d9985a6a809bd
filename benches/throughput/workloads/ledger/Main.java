import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.Locale;

public class Main {
    static final int LINES = 10_000;

    static long state = 1;

    static int below(int n) {
        state = (state * 1664525 + 1013904223) & 0xffffffffL;
        return (int) (((state >> 8) * n) >> 24);
    }

    record Payment(String customer, long quantity, long cents) {}

    static String generate() {
        ArrayList<String> lines = new ArrayList<>();
        for (int i = 0; i < LINES; i++) {
            String customer = "Customer-" + below(500);
            lines.add(switch (below(60)) {
                case 0 -> customer + ", 3";
                case 1 -> customer + ", many, 100";
                case 2 -> customer + ", 0, 100";
                default -> customer + ", " + (1 + below(20)) + ", " + below(100_000);
            });
        }
        return String.join("\n", lines);
    }

    static long number(String field) {
        try {
            return Long.parseLong(field.trim());
        } catch (NumberFormatException e) {
            throw new IllegalArgumentException("not a number: " + field);
        }
    }

    static Payment parse(String line) {
        String[] fields = line.split(",");
        if (fields.length != 3) throw new IllegalArgumentException("expected 3 fields, found " + fields.length);
        long quantity = number(fields[1]);
        if (quantity <= 0) throw new IllegalArgumentException("the quantity must be positive");
        return new Payment(fields[0].trim().toLowerCase(Locale.ROOT), quantity, number(fields[2]));
    }

    public static void main(String[] args) {
        int n = Integer.parseInt(args[0]);
        HashMap<String, Long> totals = new HashMap<>();
        long rejected = 0, malformed = 0;
        for (int round = 0; round < n; round++) {
            for (String line : generate().split("\n")) {
                try {
                    Payment payment = parse(line);
                    totals.merge(payment.customer, payment.quantity * payment.cents, Long::sum);
                } catch (IllegalArgumentException e) {
                    rejected++;
                    if (e.getMessage().startsWith("not a number")) malformed++;
                }
            }
        }
        System.out.println(totals.size() + " " + Collections.max(totals.values()) + " " + rejected + " " + malformed);
    }
}
