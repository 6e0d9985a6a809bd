// The twin of main.still, which describes the cases.
package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"math/bits"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	batchTime = 6 * time.Millisecond
	inputs    = 2048
	lineBytes = 4_000_000
)

func isWanted(name string) bool {
	filters := os.Args[4:]
	return len(filters) == 0 || slices.ContainsFunc(filters, func(f string) bool { return strings.Contains(name, f) })
}

func report(name string, ns float64, checksum int) {
	fmt.Fprintf(os.Stderr, "%s\t%.3f\t%d\n", name, ns, checksum)
}

func residentPages() int {
	return must(strconv.Atoi(strings.Fields(string(must(os.ReadFile("/proc/self/statm"))))[1]))
}

func batch(ops int, pass func() int) float64 {
	pages, start, passes := residentPages(), time.Now(), 0
	for ; time.Since(start) < batchTime; passes++ {
		pass()
	}
	ns := float64(time.Since(start)) / float64(passes*ops)
	if residentPages() > pages+256 {
		return batch(ops, pass)
	}
	return ns
}

func measure(name string, ops int, pass func() int) {
	if !isWanted(name) {
		return
	}
	start, count := time.Now(), 3
	checksum := pass()
	if time.Since(start) > 8*batchTime {
		count = 1
	}
	batches := made(count, func() float64 { return batch(ops, pass) })
	slices.Sort(batches)
	report(name, batches[len(batches)/2], checksum)
}

type random struct{ state uint64 }

func (r *random) below(bound int) int {
	r.state = r.state*6364136223846793005 + 1442695040888963407
	return int((r.state^r.state>>29)>>1) % bound
}

func (r *random) text(size int, letters []string) string {
	var text strings.Builder
	for length := size - 3 + r.below(7); text.Len() < length; {
		part := letters[r.below(len(letters))]
		if r.below(6) == 0 {
			part = " "
			if r.below(10) == 0 {
				part = "\n"
			}
		}
		text.WriteString(part)
	}
	return text.String()
}

func made[T any](count int, f func() T) []T {
	return mapped(make([]struct{}, count), func(struct{}) T { return f() })
}

func mapped[T, U any](xs []T, f func(T) U) []U {
	ys := make([]U, len(xs))
	for i, x := range xs {
		ys[i] = f(x)
	}
	return ys
}

func nested[T any](all [][]int, f func(int) T) [][]T {
	return mapped(all, func(xs []int) []T { return mapped(xs, f) })
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func one(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func pow(base, exponent int) int {
	result := 1
	for ; exponent > 0; exponent >>= 1 {
		if exponent&1 == 1 {
			result *= base
		}
		base *= base
	}
	return result
}

var (
	latin = strings.Split("abcdefghijklmnopqrstuvwxyZ", "")
	seed  = maphash.MakeSeed()
	// Results go here, as they go through black_box in Still.
	keptText string
	keptInts []int
)

func bytes(s string) int {
	keptText = s
	return len(s)
}

func keep(xs []int) []int {
	keptInts = xs
	return xs
}

type point struct{ x, y int }
type cell struct{ row, column int }

func numbers(digits int, r *random) {
	ns := made(inputs, func() int { return r.below(pow(10, digits)) - pow(10, digits)/4 })
	xs := mapped(ns, func(n int) float64 { return float64(n) / float64(pow(10, digits-1)) })
	intTexts := mapped(ns, strconv.Itoa)
	floatTexts := mapped(xs, func(x float64) string { return strconv.FormatFloat(x, 'g', -1, 64) })
	n := inputs
	measure("int.abs min max", n, func() int {
		t := 0
		for _, a := range ns {
			t += max(min(max(a, -a), t), 7)
		}
		return t
	})
	measure("int.pow", n, func() int {
		t := 0
		for _, a := range ns {
			t += pow(a, a&15)
		}
		return t
	})
	measure("int.count_ones zeros", n, func() int {
		t := 0
		for _, a := range ns {
			t += bits.OnesCount(uint(a)) + bits.LeadingZeros(uint(a)) + bits.TrailingZeros(uint(a))
		}
		return t
	})
	measure("int.hash", n, func() int {
		t := 0
		for _, a := range ns {
			t ^= int(maphash.Comparable(seed, a))
		}
		return one(t != 0)
	})
	measure("int to str", n, func() int {
		t := 0
		for _, a := range ns {
			t += bytes(strconv.Itoa(a))
		}
		return t
	})
	measure("int in a template", n, func() int {
		t := 0
		for i, a := range ns {
			t += bytes("item " + strconv.Itoa(i) + ": " + strconv.Itoa(a) + " left")
		}
		return t
	})
	measure("str.to_int", n, func() int {
		t := 0
		for _, s := range intTexts {
			t += must(strconv.Atoi(s))
		}
		return t
	})
	measure("float to str", n, func() int {
		t := 0
		for _, x := range xs {
			t += one(bytes(strconv.FormatFloat(x, 'g', -1, 64)) > 0)
		}
		return t
	})
	measure("float to str :.3", n, func() int {
		t := 0
		for _, x := range xs {
			t += bytes(strconv.FormatFloat(x, 'f', 3, 64))
		}
		return t
	})
	measure("str.to_float", n, func() int {
		t := 0.0
		for _, s := range floatTexts {
			t += must(strconv.ParseFloat(s, 64))
		}
		return int(t)
	})
	measure("float.abs min max is_nan", n, func() int {
		t := 0.0
		for _, x := range xs {
			if !math.IsNaN(x) {
				t += max(min(math.Abs(x), 5), 1)
			}
		}
		return int(t)
	})
	measure("float.sqrt", n, func() int {
		t := 0.0
		for _, x := range xs {
			t += math.Sqrt(math.Abs(x))
		}
		return int(t)
	})
	measure("float.floor ceil", n, func() int {
		t := 0.0
		for _, x := range xs {
			t += math.Floor(x) + math.Ceil(x)
		}
		return int(t)
	})
	measure("float.round", n, func() int {
		t := 0.0
		for _, x := range xs {
			t += math.Round(x)
		}
		return int(t)
	})
	measure("float %", n, func() int {
		t := 0.0
		for _, x := range xs {
			t += math.Mod(x, 0.7)
		}
		return int(t)
	})
	measure("float.pow", n, func() int {
		t := 0.0
		for _, x := range xs {
			t += math.Pow(1.5, x)
		}
		return int(t)
	})
	measure("float.exp", n, func() int {
		t := 0.0
		for _, x := range xs {
			t += math.Exp(x)
		}
		return int(t)
	})
	measure("float.ln", n, func() int {
		t := 0.0
		for _, x := range xs {
			t += math.Log(x + 3)
		}
		return int(t)
	})
	measure("float.sin cos", n, func() int {
		t := 0.0
		for _, x := range xs {
			t += math.Sin(x) + math.Cos(x)
		}
		return int(t)
	})
	measure("float.tan", n, func() int {
		t := 0.0
		for _, x := range xs {
			t += math.Tan(x)
		}
		return int(t)
	})
	measure("float.atan2", n, func() int {
		t := 0.0
		for _, x := range xs {
			t += math.Atan2(x, 1.5)
		}
		return int(t)
	})
}

func texts(size int, r *random) {
	n := min(max(200_000/size, 1), inputs)
	mixed := strings.Split("abcdefghijklmnoéÜßжЯ語", "")
	texts := made(n, func() string { return r.text(size, latin) })
	wide := made(n, func() string { return r.text(size, mixed) })
	copies := mapped(texts, strings.Clone)
	padded := mapped(texts, func(s string) string { return " " + s + "\n" })
	words := mapped(texts, func(s string) []string { return strings.Split(s, " ") })
	listed := mapped(words, func(parts []string) string { return strings.Join(parts, ", ") })
	same, almost := strings.Repeat("a", size), strings.Repeat("a", size/2)+"b"
	measure("str.byte", n, func() int {
		t := 0
		for _, s := range texts {
			for i := range len(s) {
				t += int(s[i])
			}
		}
		return t
	})
	measure("str.slice", n, func() int {
		t := 0
		for _, s := range texts {
			t += bytes(s[1 : len(s)-1])
		}
		return t
	})
	measure("str.find a byte", n, func() int {
		t := 0
		for _, s := range texts {
			t += strings.Index(s, "#")
		}
		return t
	})
	measure("str.find early", n, func() int {
		t := 0
		for _, s := range texts {
			t += strings.Index(s, " ")
		}
		return t
	})
	measure("str.contains", n, func() int {
		t := 0
		for _, s := range texts {
			t += one(strings.Contains(s, "the#"))
		}
		return t
	})
	measure("str.contains, repetitive", 16, func() int {
		t := 0
		for range 16 {
			t += one(strings.Contains(same, almost))
		}
		return t
	})
	measure("str.starts_with", n, func() int {
		t := 0
		for _, s := range padded {
			t += one(strings.HasPrefix(s, " a"))
		}
		return t
	})
	measure("str.ends_with", n, func() int {
		t := 0
		for _, s := range texts {
			t += one(strings.HasSuffix(s, "ed"))
		}
		return t
	})
	measure("str.ends_with all", n, func() int {
		t := 0
		for i, s := range texts {
			t += one(strings.HasSuffix(s, copies[i]))
		}
		return t
	})
	measure("str ==", n, func() int {
		t := 0
		for i, s := range texts {
			t += one(s == copies[i])
		}
		return t
	})
	measure("str <", n, func() int {
		t := 0
		for i, s := range texts {
			t += one(s < copies[i])
		}
		return t
	})
	measure("str.hash", n, func() int {
		t := 0
		for _, s := range texts {
			t ^= int(maphash.String(seed, s))
		}
		return one(t != 0)
	})
	measure("str +", n, func() int {
		t := 0
		for i, s := range texts {
			t += bytes(s + copies[i])
		}
		return t
	})
	measure("str in a template", n, func() int {
		t := 0
		for _, s := range texts {
			t += bytes("<p>" + s + "</p>")
		}
		return t
	})
	measure("str.split", n, func() int {
		t := 0
		for _, s := range texts {
			t += len(strings.Split(s, " "))
		}
		return t
	})
	measure("str.split by two bytes", n, func() int {
		t := 0
		for _, s := range listed {
			t += len(strings.Split(s, ", "))
		}
		return t
	})
	measure("str.lines", n, func() int {
		t := 0
		for _, s := range padded {
			t += len(strings.Split(strings.TrimSuffix(s, "\n"), "\n"))
		}
		return t
	})
	measure("str.chars", n, func() int {
		t := 0
		for _, s := range texts {
			t += len(strings.Split(s, ""))
		}
		return t
	})
	measure("str.chars, not ASCII", n, func() int {
		t := 0
		for _, s := range wide {
			t += len(strings.Split(s, ""))
		}
		return t
	})
	measure("str.trim", n, func() int {
		t := 0
		for _, s := range padded {
			t += bytes(strings.TrimSpace(s))
		}
		return t
	})
	measure("str.trim nothing", n, func() int {
		t := 0
		for range texts {
			t += bytes(strings.TrimSpace(same))
		}
		return t
	})
	measure("str.replace", n, func() int {
		t := 0
		for _, s := range texts {
			t += bytes(strings.ReplaceAll(s, " ", "%20"))
		}
		return t
	})
	measure("str.replace nothing", n, func() int {
		t := 0
		for _, s := range texts {
			t += bytes(strings.ReplaceAll(s, "&lt;", "<"))
		}
		return t
	})
	measure("str.repeat", n, func() int {
		t := 0
		for _, s := range texts {
			t += bytes(strings.Repeat("+=", len(s)/2))
		}
		return t
	})
	measure("str.to_upper", n, func() int {
		t := 0
		for _, s := range texts {
			t += bytes(strings.ToUpper(s))
		}
		return t
	})
	measure("str.to_lower", n, func() int {
		t := 0
		for _, s := range texts {
			t += bytes(strings.ToLower(s))
		}
		return t
	})
	measure("str.to_lower, not ASCII", n, func() int {
		t := 0
		for _, s := range wide {
			t += bytes(strings.ToLower(s))
		}
		return t
	})
	measure("str.join", n, func() int {
		t := 0
		for _, parts := range words {
			t += bytes(strings.Join(parts, ", "))
		}
		return t
	})
}

func arrays(size int, r *random) {
	count := max(20_000/size, 1)
	n := count * size
	ints := made(count, func() []int { return made(size, func() int { return r.below(1 << 40) }) })
	few := nested(ints, func(x int) int { return x & 3 })
	rising := mapped(ints, func(xs []int) []int {
		sum := 0
		return mapped(xs, func(x int) int { sum += x & 255; return sum })
	})
	floats := nested(ints, func(x int) float64 { return float64(x) / 1024 })
	texts := nested(ints, strconv.Itoa)
	fewTexts := nested(few, func(x int) string { return "kind " + strconv.Itoa(x) })
	points := nested(ints, func(x int) *point { return &point{x, x & 3} })
	to, toTexts, middle := make([]int, size), make([]string, size), size/2
	measure("array new", n, func() int {
		t := 0
		for _, xs := range ints {
			t += len(keep(make([]int, len(xs))))
		}
		return t
	})
	measure("array.fill", n, func() int {
		for i := range count {
			for j := range to {
				to[j] = i
			}
		}
		return to[middle]
	})
	measure("array.clone", n, func() int {
		t := 0
		for _, xs := range ints {
			t += keep(slices.Clone(xs))[middle]
		}
		return t
	})
	measure("array.clone of str", n, func() int {
		t := 0
		for _, xs := range texts {
			t += len(slices.Clone(xs)[middle])
		}
		return t
	})
	measure("array.slice", n, func() int {
		t := 0
		for _, xs := range ints {
			t += keep(slices.Clone(xs[1:]))[middle]
		}
		return t
	})
	measure("array.copy_from", n, func() int {
		for _, xs := range ints {
			copy(to, xs)
		}
		return to[middle]
	})
	measure("array.copy_from of str", n, func() int {
		for _, xs := range texts {
			copy(toTexts, xs)
		}
		return len(toTexts)
	})
	measure("array.reverse", n, func() int {
		for range count {
			slices.Reverse(to)
		}
		return len(to)
	})
	measure("array to str", n, func() int {
		t := 0
		for _, xs := range ints {
			t += bytes(fmt.Sprint(xs)) + size - 1 // Still also prints commas.
		}
		return t
	})
	measure("List.push", n, func() int {
		t := 0
		for _, xs := range ints {
			var list []int
			for _, x := range xs {
				list = append(list, x)
			}
			t += len(keep(list))
		}
		return t
	})
	measure("List.push of str, join", n, func() int {
		t := 0
		for _, xs := range texts {
			var text strings.Builder
			for _, x := range xs {
				text.WriteString(x)
			}
			t += bytes(text.String())
		}
		return t
	})
	var stack []int
	measure("List.push pop", n, func() int {
		t := 0
		for _, xs := range ints {
			for _, x := range xs {
				stack = append(stack, x)
			}
			for len(stack) > 0 {
				t += stack[len(stack)-1]
				stack = stack[:len(stack)-1]
			}
		}
		return t
	})
	list := ints[0]
	measure("List[i]", n, func() int {
		t := 0
		for range count {
			for i := range list {
				t += list[i] ^ t
			}
		}
		return t
	})
	measure("List for", n, func() int {
		t := 0
		for range count {
			for _, x := range list {
				t += x ^ t
			}
		}
		return t
	})
	measure("List.to_array clear", n, func() int {
		t := 0
		for range count {
			t += slices.Clone(list)[middle]
			stack = stack[:0]
		}
		return t
	})
	sort := func(all [][]int) int {
		t := 0
		for _, xs := range all {
			ys := slices.Clone(xs)
			slices.Sort(ys)
			t += ys[middle]
		}
		return t
	}
	measure("sort int, random", n, func() int { return sort(ints) })
	measure("sort int, sorted", n, func() int { return sort(rising) })
	measure("sort int, few", n, func() int { return sort(few) })
	measure("sort float", n, func() int {
		t := 0
		for _, xs := range floats {
			ys := slices.Clone(xs)
			slices.Sort(ys)
			t += int(ys[middle])
		}
		return t
	})
	sortTexts := func(all [][]string) int {
		t := 0
		for _, xs := range all {
			ys := slices.Clone(xs)
			slices.Sort(ys)
			t += int(ys[middle][5])
		}
		return t
	}
	measure("sort str, random", n, func() int { return sortTexts(texts) })
	measure("sort str, few", n, func() int { return sortTexts(fewTexts) })
	sortPoints := func(all [][]*point) int {
		t := 0
		for _, xs := range all {
			ys := slices.Clone(xs)
			slices.SortStableFunc(ys, func(a, b *point) int { return cmp.Compare(a.x, b.x) })
			t += ys[middle].y
		}
		return t
	}
	measure("sort_by, random", n, func() int { return sortPoints(points) })
	risingPoints := nested(rising, func(x int) *point { return &point{x, x} })
	measure("sort_by, sorted", n, func() int { return sortPoints(risingPoints) })
	fewPoints := nested(ints, func(x int) *point { return &point{x & 3, x} })
	measure("sort_by, few", n, func() int { return sortPoints(fewPoints) })
}

//go:noinline
func filled[K comparable](keys []K) map[K]int {
	m := map[K]int{}
	for i, key := range keys {
		m[key] = i
	}
	return m
}

func mapCases[K comparable](kind string, size int, r *random, newKey func(int) K) {
	count := max(20_000/size, 1)
	n := count * size
	keys := made(size, func() K { return newKey(r.below(1 << 40)) })
	present := made(n, func() K { return keys[r.below(size)] })
	absent := made(n, func() K { return newKey(-1 - r.below(1<<40)) })
	m, name := filled(keys), "Map<"+kind+"> "
	measure(name+"insert", n, func() int {
		t := 0
		for range count {
			t += len(filled(keys))
		}
		return t
	})
	measure(name+"hit", n, func() int {
		t := 0
		for _, key := range present {
			t += m[key]
		}
		return t
	})
	measure(name+"miss", n, func() int {
		t := 0
		for _, key := range absent {
			_, found := m[key]
			t += one(found)
		}
		return t
	})
	measure(name+"count", n, func() int {
		for _, key := range present {
			m[key]++
		}
		return len(m)
	})
	measure(name+"remove insert", n, func() int {
		for _, key := range present {
			delete(m, key)
			m[key] = 1
		}
		return len(m)
	})
}

func tables(size int, r *random) {
	mapCases("int", size, r, func(n int) int { return n })
	mapCases("str", size, r, func(n int) string { return "k" + strconv.Itoa(n) })
	mapCases("enum", size, r, func(n int) cell { return cell{n >> 20, n & 0xfffff} })
	mapCases("struct", size, r, func(n int) *point { return &point{n, 0} })
	count := max(20_000/size, 1)
	m := filled(made(size, func() int { return r.below(1 << 40) }))
	measure("Map for", count*size, func() int {
		t := 0
		for range count {
			for k, v := range m {
				t += k ^ v
			}
		}
		return t
	})
	measure("Map.keys values", count*size, func() int {
		t := 0
		for range count {
			t += len(slices.AppendSeq(make([]int, 0, len(m)), maps.Keys(m)))
			t += len(slices.AppendSeq(make([]int, 0, len(m)), maps.Values(m)))
		}
		return t
	})
}

func lines(size int, r *random) {
	texts := made(256, func() string { return r.text(size, latin) })
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	defer out.Flush()
	measure("println str", 256, func() int {
		for _, s := range texts {
			fmt.Fprintln(out, s)
		}
		return 0
	})
	measure("print a template", 256, func() int {
		for i, s := range texts {
			fmt.Fprintf(out, "%d: %s\n", i, s)
		}
		return 0
	})
	measure("println int", 256, func() int {
		for i := range 256 {
			fmt.Fprintln(out, i*size)
		}
		return 0
	})
	measure("println struct", 256, func() int {
		for i := range 256 {
			fmt.Fprintf(out, "%+v\n", point{i, size})
		}
		return 0
	})
	if isWanted("read_line") {
		start, t := time.Now(), 0
		in := bufio.NewScanner(os.Stdin)
		in.Buffer(make([]byte, 64<<10), math.MaxInt)
		for in.Scan() {
			t += bytes(in.Text())
		}
		report("read_line", float64(time.Since(start))/float64(lineBytes/size), t)
	}
}

func files(size int, r *random) {
	text, path := []byte(strings.Repeat(r.text(100, latin), size/100)), os.Args[3]+"/file"
	write := func() int { return must(0, os.WriteFile(path, text, 0o666)) }
	write()
	measure("read_file", 1, func() int { return len(string(must(os.ReadFile(path)))) })
	measure("write_file", 1, write)
}

//go:noinline
func fail(depth int) int {
	if depth == 0 {
		panic(errors.New("failed"))
	}
	return fail(depth-1) + 1
}

func attempt(depth int) (result int) {
	defer func() { result = len(recover().(error).Error()) }()
	return fail(depth)
}

// A panic is what unwinds frames in Go. Returning an error costs about as much as the calls.
func panics(depth int) {
	measure("throw catch", 64, func() int {
		t := 0
		for range 64 {
			t += attempt(depth - 1)
		}
		return t
	})
}

func threads(size int) {
	measure("spawn join", size, func() int {
		var group sync.WaitGroup
		var t atomic.Int64
		for range size {
			group.Go(func() { t.Add(1) })
		}
		group.Wait()
		return int(t.Load())
	})
}

func process() {
	n, start := inputs, time.Now()
	var a atomic.Int64
	measure("Atomic.load store", n, func() int {
		a.Store(0)
		for range n {
			a.Store(a.Load() + 1)
		}
		return int(a.Load())
	})
	measure("Atomic.add", n, func() int {
		a.Store(0)
		for range n {
			a.Add(2)
		}
		return int(a.Load())
	})
	measure("Atomic.compare_swap", n, func() int {
		a.Store(0)
		for i := range int64(n) {
			a.CompareAndSwap(i, i+1)
		}
		return int(a.Load())
	})
	measure("now_ns", n, func() int {
		t := 0
		for range n {
			t += one(time.Since(start) >= 0)
		}
		return t
	})
	measure("env", n, func() int {
		t := 0
		for range n {
			t += len(os.Getenv("PATH"))
		}
		return t
	})
}

func main() {
	size, r := must(strconv.Atoi(os.Args[2])), &random{1}
	switch os.Args[1] {
	case "numbers":
		numbers(size, r)
	case "strings":
		texts(size, r)
	case "arrays":
		arrays(size, r)
	case "maps":
		tables(size, r)
	case "lines":
		lines(size, r)
	case "files":
		files(size, r)
	case "errors":
		panics(size)
	case "threads":
		threads(size)
	case "process":
		process()
	default:
		panic("there is no group " + os.Args[1])
	}
}
