package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
)

const nodeCount, edgeCount = 20_000, 100_000

var state uint32 = 1

func below(n int) int {
	state = state*1664525 + 1013904223
	return int(state>>8) * n >> 24
}

type edge struct{ from, to, weight int }

type sets struct{ parent, size []int }

func newSets(count int) *sets {
	s := &sets{make([]int, count), make([]int, count)}
	for i := range count {
		s.parent[i], s.size[i] = i, 1
	}
	return s
}

func (s *sets) find(x int) int {
	if s.parent[x] != x {
		s.parent[x] = s.find(s.parent[x])
	}
	return s.parent[x]
}

func (s *sets) union(x, y int) bool {
	large, small := s.find(x), s.find(y)
	if large == small {
		return false
	}
	if s.size[large] < s.size[small] {
		large, small = small, large
	}
	s.parent[small] = large
	s.size[large] += s.size[small]
	return true
}

func spanningWeight(edges []edge) int {
	slices.SortFunc(edges, func(a, b edge) int { return cmp.Compare(a.weight, b.weight) })
	s := newSets(nodeCount)
	total := 0
	for _, e := range edges {
		if s.union(e.from, e.to) {
			total += e.weight
		}
	}
	return total
}

func main() {
	n, _ := strconv.Atoi(os.Args[1])
	total := 0
	for range n {
		var edges []edge
		for range edgeCount {
			edges = append(edges, edge{below(nodeCount), below(nodeCount), below(1_000_000)})
		}
		total += spanningWeight(edges)
	}
	fmt.Println(total)
}
