import java.util.HashMap;

public class Main {
    static long state = 1;

    static int below(int n) {
        state = (state * 1664525 + 1013904223) & 0xffffffffL;
        return (int) (((state >> 8) * n) >> 24);
    }

    static class Entry<K, V> {
        final K key;
        final V value;
        Entry<K, V> newer, older;

        Entry(K key, V value) {
            this.key = key;
            this.value = value;
        }
    }

    static class Cache<K, V> {
        final int capacity;
        final HashMap<K, Entry<K, V>> entries = new HashMap<>();
        Entry<K, V> newest, oldest;

        Cache(int capacity) { this.capacity = capacity; }

        void unlink(Entry<K, V> entry) {
            if (entry.newer != null) entry.newer.older = entry.older; else newest = entry.older;
            if (entry.older != null) entry.older.newer = entry.newer; else oldest = entry.newer;
        }

        void pushFront(Entry<K, V> entry) {
            entry.newer = null;
            entry.older = newest;
            if (newest != null) newest.newer = entry; else oldest = entry;
            newest = entry;
        }

        V get(K key) {
            Entry<K, V> entry = entries.get(key);
            if (entry == null) return null;
            unlink(entry);
            pushFront(entry);
            return entry.value;
        }

        void insert(K key, V value) {
            if (entries.size() == capacity) {
                entries.remove(oldest.key);
                unlink(oldest);
            }
            Entry<K, V> entry = new Entry<>(key, value);
            entries.put(key, entry);
            pushFront(entry);
        }
    }

    record Account(int id, long balance) {}

    public static void main(String[] args) {
        int n = Integer.parseInt(args[0]);
        Cache<Integer, Account> cache = new Cache<>(10_000);
        long hits = 0, total = 0;
        for (int i = 0; i < n * 1000; i++) {
            int id = below(1 + below(40_000)) * 7919;
            Account account = cache.get(id);
            if (account != null) {
                hits++;
                total += account.balance;
            } else {
                cache.insert(id, new Account(id, id % 1000));
            }
        }
        System.out.println(hits + " " + total);
    }
}
