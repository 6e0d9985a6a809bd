package main

import (
	"fmt"
	"math"
	"os"
	"strconv"
)

const size = 4096

var state uint32 = 1

func below(n int) int {
	state = state*1664525 + 1013904223
	return int(state>>8) * n >> 24
}

func fft(xs []complex128, sign float64) {
	n := len(xs)
	for i, j := 1, 0; i < n; i++ {
		bit := n >> 1
		for ; j&bit != 0; bit >>= 1 {
			j ^= bit
		}
		j ^= bit
		if i < j {
			xs[i], xs[j] = xs[j], xs[i]
		}
	}
	for half := 1; half < n; half *= 2 {
		angle := sign * math.Pi / float64(half)
		step := complex(math.Cos(angle), math.Sin(angle))
		for start := 0; start < n; start += 2 * half {
			w := complex(1, 0)
			for k := start; k < start+half; k++ {
				even, odd := xs[k], xs[k+half]*w
				xs[k], xs[k+half] = even+odd, even-odd
				w *= step
			}
		}
	}
}

func signal() []complex128 {
	xs := make([]complex128, size)
	for i := range xs {
		xs[i] = complex(float64(below(100)), 0)
	}
	return xs
}

func main() {
	n, _ := strconv.Atoi(os.Args[1])
	checksum := 0
	for range n {
		a, b := signal(), signal()
		fft(a, -1)
		fft(b, -1)
		for i := range a {
			a[i] *= b[i]
		}
		fft(a, 1)
		for _, x := range a {
			checksum = (checksum*31 + int(math.Round(real(x)/size))) % 1_000_000_007
		}
	}
	fmt.Println(checksum)
}
