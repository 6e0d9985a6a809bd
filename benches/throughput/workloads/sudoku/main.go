package main

import (
	"fmt"
	"math/bits"
	"os"
	"strconv"
)

const (
	puzzle = "800000000003600000070090200050007000000045700000100030001000068008500010090000400"
	all    = 0b11_1111_1110
)

type board struct {
	cells                [81]int
	rows, columns, boxes [9]uint
	guesses              int
}

func boxOf(cell int) int { return cell/27*3 + cell%9/3 }

func (b *board) toggle(cell, digit int) {
	bit := uint(1) << digit
	b.cells[cell] ^= digit
	b.rows[cell/9] ^= bit
	b.columns[cell%9] ^= bit
	b.boxes[boxOf(cell)] ^= bit
}

func (b *board) candidates(cell int) uint {
	return all &^ (b.rows[cell/9] | b.columns[cell%9] | b.boxes[boxOf(cell)])
}

func (b *board) tightest() int {
	best, fewest := -1, 10
	for cell := range 81 {
		if b.cells[cell] != 0 {
			continue
		}
		if count := bits.OnesCount(b.candidates(cell)); count < fewest {
			best, fewest = cell, count
			if count <= 1 {
				break
			}
		}
	}
	return best
}

func (b *board) solve() bool {
	cell := b.tightest()
	if cell < 0 {
		return true
	}
	for options := b.candidates(cell); options != 0; options &= options - 1 {
		digit := bits.TrailingZeros(options)
		b.guesses++
		b.toggle(cell, digit)
		if b.solve() {
			return true
		}
		b.toggle(cell, digit)
	}
	return false
}

func main() {
	n, _ := strconv.Atoi(os.Args[1])
	guesses, corners := 0, 0
	for round := range n {
		var b board
		for cell, c := range puzzle {
			if digit := int(c - '0'); digit != 0 {
				b.toggle(cell, (digit+round)%9+1)
			}
		}
		if !b.solve() {
			panic("no solution")
		}
		guesses += b.guesses
		corners += b.cells[80]
	}
	fmt.Println(guesses, corners)
}
