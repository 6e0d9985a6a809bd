package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
)

const block = 100_000

var state uint32 = 1

func below(n int) int {
	state = state*1664525 + 1013904223
	return int(state>>8) * n >> 24
}

type tree struct {
	weight    int
	value     byte
	zero, one *tree
}

type code struct{ bits, len int }

func buildTree(data []byte) *tree {
	var counts [256]int
	for _, b := range data {
		counts[b]++
	}
	var forest []*tree
	for b, weight := range counts {
		if weight > 0 {
			forest = append(forest, &tree{weight: weight, value: byte(b)})
		}
	}
	for n := len(forest); n > 1; n-- {
		slices.SortStableFunc(forest, func(a, b *tree) int { return b.weight - a.weight })
		a, b := forest[n-1], forest[n-2]
		forest = append(forest[:n-2], &tree{weight: a.weight + b.weight, zero: a, one: b})
	}
	return forest[0]
}

func assign(t *tree, bits, length int, codes *[256]code) {
	if t.zero == nil {
		codes[t.value] = code{bits, length}
		return
	}
	assign(t.zero, bits<<1, length+1, codes)
	assign(t.one, bits<<1|1, length+1, codes)
}

type bitWriter struct {
	bytes          []byte
	pending, count int
}

func (w *bitWriter) write(bits, length int) {
	w.pending = w.pending<<length | bits
	w.count += length
	for w.count >= 8 {
		w.count -= 8
		w.bytes = append(w.bytes, byte(w.pending>>w.count))
	}
}

type bitReader struct {
	bytes []byte
	at    int
}

func (r *bitReader) next() bool {
	bit := r.bytes[r.at/8] >> (7 - r.at%8) & 1
	r.at++
	return bit == 1
}

func encode(data []byte, t *tree) []byte {
	var codes [256]code
	assign(t, 0, 0, &codes)
	var w bitWriter
	for _, b := range data {
		w.write(codes[b].bits, codes[b].len)
	}
	w.write(0, 7)
	return w.bytes
}

func decodeOne(r *bitReader, t *tree) byte {
	for t.zero != nil {
		if r.next() {
			t = t.one
		} else {
			t = t.zero
		}
	}
	return t.value
}

func main() {
	n, _ := strconv.Atoi(os.Args[1])
	total := 0
	for range n {
		data := make([]byte, block)
		for i := range data {
			data[i] = byte(32 + below(1+below(1+below(96))))
		}
		t := buildTree(data)
		packed := encode(data, t)
		r := bitReader{bytes: packed}
		for _, b := range data {
			if decodeOne(&r, t) != b {
				panic("decoded the wrong byte")
			}
		}
		total += len(packed)
	}
	fmt.Println(total)
}
