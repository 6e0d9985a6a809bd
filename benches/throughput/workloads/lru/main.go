package main

import (
	"fmt"
	"os"
	"strconv"
)

var state uint32 = 1

func below(n int) int {
	state = state*1664525 + 1013904223
	return int(state>>8) * n >> 24
}

type entry[K comparable, V any] struct {
	key          K
	value        V
	newer, older *entry[K, V]
}

type cache[K comparable, V any] struct {
	capacity       int
	entries        map[K]*entry[K, V]
	newest, oldest *entry[K, V]
}

func (c *cache[K, V]) unlink(e *entry[K, V]) {
	if e.newer != nil {
		e.newer.older = e.older
	} else {
		c.newest = e.older
	}
	if e.older != nil {
		e.older.newer = e.newer
	} else {
		c.oldest = e.newer
	}
}

func (c *cache[K, V]) pushFront(e *entry[K, V]) {
	e.newer, e.older = nil, c.newest
	if c.newest != nil {
		c.newest.newer = e
	} else {
		c.oldest = e
	}
	c.newest = e
}

func (c *cache[K, V]) get(key K) (value V, ok bool) {
	e, ok := c.entries[key]
	if !ok {
		return value, false
	}
	c.unlink(e)
	c.pushFront(e)
	return e.value, true
}

func (c *cache[K, V]) insert(key K, value V) {
	if len(c.entries) == c.capacity {
		delete(c.entries, c.oldest.key)
		c.unlink(c.oldest)
	}
	e := &entry[K, V]{key: key, value: value}
	c.entries[key] = e
	c.pushFront(e)
}

type account struct{ id, balance int }

func main() {
	n, _ := strconv.Atoi(os.Args[1])
	c := cache[int, account]{capacity: 10_000, entries: map[int]*entry[int, account]{}}
	hits, total := 0, 0
	for range n * 1000 {
		id := below(1+below(40_000)) * 7919
		if a, ok := c.get(id); ok {
			hits++
			total += a.balance
		} else {
			c.insert(id, account{id, id % 1000})
		}
	}
	fmt.Println(hits, total)
}
