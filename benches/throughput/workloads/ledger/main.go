package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

const lineCount = 10_000

var state uint32 = 1

func below(n int) int {
	state = state*1664525 + 1013904223
	return int(state>>8) * n >> 24
}

type payment struct {
	customer        string
	quantity, cents int
}

func generate() string {
	var lines []string
	for range lineCount {
		customer := "Customer-" + strconv.Itoa(below(500))
		var line string
		switch below(60) {
		case 0:
			line = customer + ", 3"
		case 1:
			line = customer + ", many, 100"
		case 2:
			line = customer + ", 0, 100"
		default:
			line = customer + ", " + strconv.Itoa(1+below(20)) + ", " + strconv.Itoa(below(100_000))
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func number(field string) (int, error) {
	value, err := strconv.Atoi(strings.TrimSpace(field))
	if err != nil {
		return 0, fmt.Errorf("not a number: %s", field)
	}
	return value, nil
}

func parse(line string) (payment, error) {
	fields := strings.Split(line, ",")
	if len(fields) != 3 {
		return payment{}, fmt.Errorf("expected 3 fields, found %d", len(fields))
	}
	quantity, err := number(fields[1])
	if err != nil {
		return payment{}, err
	}
	if quantity <= 0 {
		return payment{}, errors.New("the quantity must be positive")
	}
	cents, err := number(fields[2])
	return payment{strings.ToLower(strings.TrimSpace(fields[0])), quantity, cents}, err
}

func main() {
	n, _ := strconv.Atoi(os.Args[1])
	totals := map[string]int{}
	rejected, malformed := 0, 0
	for range n {
		for _, line := range strings.Split(generate(), "\n") {
			p, err := parse(line)
			if err != nil {
				rejected++
				if strings.HasPrefix(err.Error(), "not a number") {
					malformed++
				}
				continue
			}
			totals[p.customer] += p.quantity * p.cents
		}
	}
	largest := 0
	for _, total := range totals {
		largest = max(largest, total)
	}
	fmt.Println(len(totals), largest, rejected, malformed)
}
