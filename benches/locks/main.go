// The twin of main.still.
package main

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

var sink atomic.Int64

func churn(x int64) int64 {
	for range 100 {
		x = x*6364136223846793005 + int64(uint64(x)>>29)
	}
	return x
}

func check(holds bool) {
	if !holds {
		panic("wrong result")
	}
}

func count(threads int, works bool, operations int) {
	var counter struct {
		sync.Mutex
		n int
	}
	var workers sync.WaitGroup
	for range threads {
		workers.Go(func() {
			x := int64(1)
			for range operations / threads {
				if works {
					x = churn(x)
				}
				counter.Lock()
				counter.n++
				counter.Unlock()
			}
			sink.Store(x)
		})
	}
	workers.Wait()
	check(counter.n == operations)
}

func stream(pairs, operations int) {
	channel := make(chan int64, 64)
	var total atomic.Int64
	var workers sync.WaitGroup
	for range pairs {
		workers.Go(func() {
			for range operations / pairs {
				channel <- 1
			}
		})
		workers.Go(func() {
			sum := int64(0)
			for range operations / pairs {
				sum += <-channel
			}
			total.Add(sum)
		})
	}
	workers.Wait()
	check(total.Load() == int64(operations))
}

func rally(operations int) {
	there, back := make(chan int, 1), make(chan int, 1)
	go func() {
		for range operations {
			back <- <-there + 1
		}
	}()
	ball := 0
	for range operations {
		there <- ball
		ball = <-back
	}
	check(ball == operations)
}

func measure(name string, operations int, work func(int)) {
	work(operations / 4)
	start := time.Now()
	work(operations)
	fmt.Printf("%s: %f\n", name, float64(time.Since(start))/float64(operations))
}

func main() {
	measure("uncontended lock", 16_000_000, func(n int) { count(1, false, n) })
	measure("lock, 2 threads", 4_000_000, func(n int) { count(2, false, n) })
	measure("lock, 8 threads", 4_000_000, func(n int) { count(8, false, n) })
	measure("lock and work, 2 threads", 800_000, func(n int) { count(2, true, n) })
	measure("channel, 1 to 1", 1_600_000, func(n int) { stream(1, n) })
	measure("channel, 4 to 4", 1_600_000, func(n int) { stream(4, n) })
	measure("round trip", 20_000, rally)
}
