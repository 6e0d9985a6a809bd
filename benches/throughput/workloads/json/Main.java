import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

public class Main {
    static long state = 1;

    static int below(int n) {
        state = (state * 1664525 + 1013904223) & 0xffffffffL;
        return (int) (((state >> 8) * n) >> 24);
    }

    sealed interface Json {}
    record Null() implements Json {}
    record Bool(boolean value) implements Json {}
    record Num(long value) implements Json {}
    record Str(String value) implements Json {}
    record Arr(List<Json> items) implements Json {}
    record Obj(Map<String, Json> fields) implements Json {}

    static final Json NULL = new Null();

    static Json generate(int depth) {
        switch (depth == 0 ? below(4) : 4 + below(2)) {
            case 0: return NULL;
            case 1: return new Bool(below(2) == 1);
            case 2: return new Num(below(1_000_000));
            case 3: return new Str("item number " + below(1000));
            case 4:
                List<Json> items = new ArrayList<>();
                for (int i = 0, n = 2 + below(6); i < n; i++) items.add(generate(depth - 1));
                return new Arr(items);
            default:
                Map<String, Json> fields = new LinkedHashMap<>();
                for (int i = 0, n = 2 + below(6); i < n; i++) fields.put("field" + i, generate(depth - 1));
                return new Obj(fields);
        }
    }

    static void write(Json value, StringBuilder out) {
        switch (value) {
            case Null n -> out.append("null");
            case Bool b -> out.append(b.value);
            case Num n -> out.append(n.value);
            case Str s -> out.append('"').append(s.value).append('"');
            case Arr a -> {
                out.append('[');
                for (int i = 0; i < a.items.size(); i++) {
                    if (i > 0) out.append(',');
                    write(a.items.get(i), out);
                }
                out.append(']');
            }
            case Obj o -> {
                out.append('{');
                boolean first = true;
                for (var field : o.fields.entrySet()) {
                    if (!first) out.append(',');
                    first = false;
                    out.append('"').append(field.getKey()).append("\":");
                    write(field.getValue(), out);
                }
                out.append('}');
            }
        }
    }

    static class Parser {
        final String text;
        int at, values;

        Parser(String text) { this.text = text; }

        char peek() { return at < text.length() ? text.charAt(at) : 0; }

        boolean eat(char c) {
            if (peek() != c) return false;
            at++;
            return true;
        }

        void expect(char c) {
            if (!eat(c)) throw new IllegalArgumentException("unexpected character at " + at);
        }

        String string() {
            expect('"');
            int start = at;
            while (text.charAt(at) != '"') at++;
            return text.substring(start, at++);
        }

        Json value() {
            values++;
            if (peek() == '"') return new Str(string());
            if (eat('[')) {
                List<Json> items = new ArrayList<>();
                while (!eat(']')) {
                    if (!items.isEmpty()) expect(',');
                    items.add(value());
                }
                return new Arr(items);
            }
            if (eat('{')) {
                Map<String, Json> fields = new LinkedHashMap<>();
                while (!eat('}')) {
                    if (!fields.isEmpty()) expect(',');
                    String key = string();
                    expect(':');
                    fields.put(key, value());
                }
                return new Obj(fields);
            }
            int start = at;
            while ((peek() >= '0' && peek() <= '9') || (peek() >= 'a' && peek() <= 'z')) at++;
            String word = text.substring(start, at);
            return switch (word) {
                case "null" -> NULL;
                case "true" -> new Bool(true);
                case "false" -> new Bool(false);
                default -> new Num(Long.parseLong(word));
            };
        }
    }

    public static void main(String[] args) {
        int n = Integer.parseInt(args[0]);
        Json document = generate(6);
        long bytes = 0, values = 0;
        for (int i = 0; i < n; i++) {
            StringBuilder out = new StringBuilder();
            write(document, out);
            Parser parser = new Parser(out.toString());
            document = parser.value();
            bytes += parser.at;
            values += parser.values;
        }
        System.out.println(bytes + " " + values);
    }
}
