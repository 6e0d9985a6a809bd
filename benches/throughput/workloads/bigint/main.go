package main

import (
	"fmt"
	"os"
	"strconv"
)

const base = 1_000_000_000

type big []int

func (x big) trimmed() big {
	for len(x) > 1 && x[len(x)-1] == 0 {
		x = x[:len(x)-1]
	}
	return x
}

func (x big) limb(i int) int {
	if i < len(x) {
		return x[i]
	}
	return 0
}

func (x big) add(y big) big {
	sum := make(big, max(len(x), len(y))+1)
	carry := 0
	for i := range sum {
		digit := x.limb(i) + y.limb(i) + carry
		carry = 0
		if digit >= base {
			carry = 1
		}
		sum[i] = digit - carry*base
	}
	return sum.trimmed()
}

func (x big) mul(y big) big {
	product := make(big, len(x)+len(y))
	for i, a := range x {
		carry := 0
		for j, b := range y {
			digit := product[i+j] + a*b + carry
			product[i+j] = digit % base
			carry = digit / base
		}
		product[i+len(y)] = carry
	}
	return product.trimmed()
}

func (x big) digitSum() int {
	sum := 0
	for _, limb := range x {
		for rest := limb; rest > 0; rest /= 10 {
			sum += rest % 10
		}
	}
	return sum
}

func main() {
	n, _ := strconv.Atoi(os.Args[1])
	factorial := big{1}
	for i := 2; i <= n; i++ {
		factorial = big{i}.mul(factorial)
	}
	a, b := big{0}, big{1}
	for range 10 * n {
		a, b = b, a.add(b)
	}
	fmt.Println(factorial.digitSum(), a.digitSum(), factorial.mul(a).digitSum())
}
