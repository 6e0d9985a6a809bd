package main

import (
	"container/heap"
	"fmt"
	"os"
	"strconv"
)

const stations, jobs = 200, 1000

var state uint32 = 1

func below(n int) int {
	state = state*1664525 + 1013904223
	return int(state>>8) * n >> 24
}

type event struct {
	time, order int
	action      func()
}

type queue []*event

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(e any)   { *q = append(*q, e.(*event)) }

func (q queue) Less(i, j int) bool {
	return q[i].time < q[j].time || (q[i].time == q[j].time && q[i].order < q[j].order)
}

func (q *queue) Pop() any {
	e := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return e
}

type simulation struct {
	now, scheduled int
	queue          queue
}

func (s *simulation) after(delay int, action func()) {
	s.scheduled++
	heap.Push(&s.queue, &event{s.now + delay, s.scheduled, action})
}

func (s *simulation) run(until int) {
	for len(s.queue) > 0 && s.queue[0].time <= until {
		e := heap.Pop(&s.queue).(*event)
		s.now = e.time
		e.action()
	}
}

type station struct{ freeAt, served int }

type network struct {
	sim      simulation
	stations [stations]station
	waited   int
}

func (n *network) travel() {
	s := &n.stations[below(stations)]
	n.sim.after(1+below(200), func() { n.arrive(s) })
}

func (n *network) arrive(s *station) {
	arrived := n.sim.now
	s.freeAt = max(s.freeAt, arrived) + 1 + below(50)
	n.sim.after(s.freeAt-arrived, func() {
		s.served++
		n.waited += n.sim.now - arrived
		n.travel()
	})
}

func main() {
	n, _ := strconv.Atoi(os.Args[1])
	var net network
	for range jobs {
		net.travel()
	}
	net.sim.run(n * 1000)
	fmt.Println(net.sim.scheduled, net.waited, net.stations[0].served)
}
