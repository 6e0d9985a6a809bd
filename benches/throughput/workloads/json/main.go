package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

var state uint32 = 1

func below(n int) int {
	state = state*1664525 + 1013904223
	return int(state>>8) * n >> 24
}

func generate(depth int) any {
	var kind int
	if depth == 0 {
		kind = below(4)
	} else {
		kind = 4 + below(2)
	}
	switch kind {
	case 0:
		return nil
	case 1:
		return below(2) == 1
	case 2:
		return below(1_000_000)
	case 3:
		return fmt.Sprint("item number ", below(1000))
	case 4:
		var items []any
		for range 2 + below(6) {
			items = append(items, generate(depth-1))
		}
		return items
	}
	fields := map[string]any{}
	for i := range 2 + below(6) {
		fields[fmt.Sprint("field", i)] = generate(depth - 1)
	}
	return fields
}

func write(value any, out *strings.Builder) {
	switch v := value.(type) {
	case nil:
		out.WriteString("null")
	case bool:
		out.WriteString(strconv.FormatBool(v))
	case int:
		out.WriteString(strconv.Itoa(v))
	case string:
		out.WriteString(`"` + v + `"`)
	case []any:
		out.WriteByte('[')
		for i, item := range v {
			if i > 0 {
				out.WriteByte(',')
			}
			write(item, out)
		}
		out.WriteByte(']')
	case map[string]any:
		out.WriteByte('{')
		first := true
		for key, item := range v {
			if !first {
				out.WriteByte(',')
			}
			first = false
			out.WriteString(`"` + key + `":`)
			write(item, out)
		}
		out.WriteByte('}')
	}
}

type parser struct {
	text       string
	at, values int
}

func (p *parser) peek() byte {
	if p.at < len(p.text) {
		return p.text[p.at]
	}
	return 0
}

func (p *parser) eat(c byte) bool {
	if p.peek() != c {
		return false
	}
	p.at++
	return true
}

func (p *parser) expect(c byte) {
	if !p.eat(c) {
		panic(fmt.Sprint("unexpected character at ", p.at))
	}
}

func (p *parser) string() string {
	p.expect('"')
	start := p.at
	for p.text[p.at] != '"' {
		p.at++
	}
	p.at++
	return p.text[start : p.at-1]
}

func (p *parser) value() any {
	p.values++
	if p.peek() == '"' {
		return p.string()
	}
	if p.eat('[') {
		var items []any
		for !p.eat(']') {
			if len(items) > 0 {
				p.expect(',')
			}
			items = append(items, p.value())
		}
		return items
	}
	if p.eat('{') {
		fields := map[string]any{}
		for !p.eat('}') {
			if len(fields) > 0 {
				p.expect(',')
			}
			key := p.string()
			p.expect(':')
			fields[key] = p.value()
		}
		return fields
	}
	start := p.at
	for (p.peek() >= '0' && p.peek() <= '9') || (p.peek() >= 'a' && p.peek() <= 'z') {
		p.at++
	}
	word := p.text[start:p.at]
	switch word {
	case "null":
		return nil
	case "true":
		return true
	case "false":
		return false
	}
	number, err := strconv.Atoi(word)
	if err != nil {
		panic(err)
	}
	return number
}

func main() {
	n, _ := strconv.Atoi(os.Args[1])
	document := generate(6)
	bytes, values := 0, 0
	for range n {
		var out strings.Builder
		write(document, &out)
		p := parser{text: out.String()}
		document = p.value()
		bytes += p.at
		values += p.values
	}
	fmt.Println(bytes, values)
}
