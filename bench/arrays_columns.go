package main

import (
	"bytes"
	"encoding/csv"
	"errors"
	"log"
	"math"
	"math/bits"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"codeberg.org/sbinet/npyio"
)

type arraysColumn struct {
	name   string
	values []uint32
}

// arraysRealColumns reads the public columns under SAMPLESTORE_DATA, if that is set.
func arraysRealColumns() (columns []arraysColumn, err error) {
	dir := os.Getenv("SAMPLESTORE_DATA")
	if dir == "" {
		log.Print("SAMPLESTORE_DATA is not set: leaving out the real columns")
		return nil, nil
	}
	note := func(e error) { err = errors.Join(err, e) }
	read := func(name string) []byte {
		data, e := os.ReadFile(filepath.Join(dir, name))
		note(e)
		return data
	}
	number := func(text string) uint32 {
		v, e := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
		note(e)
		return uint32(v)
	}
	table := func(name string) [][]string {
		records, e := csv.NewReader(bytes.NewReader(read(name))).ReadAll()
		note(e)
		return records[min(1, len(records)):]
	}
	add := func(name string, n int, value func(i int) uint32) {
		columns = append(columns, arraysColumn{name, arraysGenerate(n, value)})
	}

	var letters, lengths []uint32
	words := read("ctf/cmudict/cmudict-0.7b.train-dev-1-21.ctf")
	for _, line := range regexp.MustCompile(`(?m)^(\d+)\s+(?:\|S0 (\d+))?`).FindAllSubmatch(words, -1) {
		if int(number(string(line[1]))) >= len(lengths) {
			lengths = append(lengths, 0)
		}
		lengths[len(lengths)-1]++
		if line[2] != nil {
			letters = append(letters, number(string(line[2])))
		}
	}
	columns = append(columns, arraysColumn{"cmudict letters", letters}, arraysColumn{"cmudict lengths", lengths})

	var tokens []uint16
	note(npyio.Read(bytes.NewReader(read("ints/banking77_train_tokens.npy")), &tokens))
	add("banking77 tokens", len(tokens), func(i int) uint32 { return uint32(tokens[i]) })
	banking, categories := table("csv/banking77_train.csv"), []string{}
	add("banking77 category", len(banking), func(i int) uint32 {
		if !slices.Contains(categories, banking[i][1]) {
			categories = append(categories, banking[i][1])
		}
		return uint32(slices.Index(categories, banking[i][1]))
	})

	adult := table("csv/adult.csv")
	for field, name := range []string{
		0: "age", 2: "fnlwgt", 4: "education-num", 10: "capital-gain", 11: "capital-loss", 12: "hours-per-week", 14: "label",
	} {
		if name != "" {
			add("adult "+name, len(adult), func(i int) uint32 { return number(adult[i][field]) })
		}
	}

	for _, name := range []string{
		"census-income.csv17", "weather_sept_85.csv198", "census1881.csv4", "census-income_srt.csv154", "weather_sept_85_srt.csv140",
	} {
		fields := append([]string{"0"}, strings.Split(string(read("ints/"+name+".txt")), ",")...)
		add(name+" rows", len(fields)-1, func(i int) uint32 { return number(fields[i+1]) })
		add(name+" gaps", len(fields)-1, func(i int) uint32 { return number(fields[i+1]) - number(fields[i]) })
	}
	return columns, err
}

// arraysPadded returns matrices of the real tokens, whose rows are on average half zeros.
func arraysPadded(columns []arraysColumn) (matrices []arraysColumn) {
	i := slices.IndexFunc(columns, func(c arraysColumn) bool { return c.name == "banking77 tokens" })
	if i < 0 {
		return nil
	}
	random := rand.New(rand.NewPCG(1, 4))
	for _, length := range []int{77, 512, 2048} {
		var values []uint32
		for tokens := columns[i].values; len(tokens) >= length; {
			n := 1 + random.IntN(length)
			values, tokens = append(append(values, tokens[:n]...), make([]uint32, length-n)...), tokens[n:]
		}
		matrices = append(matrices, arraysColumn{"tokens padded to " + strconv.Itoa(length), values})
	}
	return matrices
}

// arraysFloor returns the bytes of the smallest of ML.NET's dense, sparse, repeat and segmented forms.
func arraysFloor(values []uint32) int {
	width := bits.Len32(slices.Max(values))
	if width == 0 {
		return 12
	}
	dense := func(width, n int) int {
		switch {
		case width <= 4:
			return 16 + (n+1)/2
		case width <= 8:
			return 16 + n
		case width <= 10:
			return 16 + 4*(10*n/32+2)
		case width <= 16:
			return 16 + 2*n
		}
		return 16 + 4*n
	}
	// Sparse and repeat entries are a value and a byte, so they span at most 255 rows.
	var entries, runs, lastEntry, runStart int
	for i, v := range values {
		if v != 0 || i-lastEntry == 255 {
			entries, lastEntry = entries+1, i
		}
		if i == 0 || v != values[i-1] || i-runStart == 255 {
			runs, runStart = runs+1, i
		}
	}
	listed := min(entries, runs)
	floor := min(dense(width, len(values)), 16+listed+dense(max(width, 8), listed))
	if width <= 21 {
		floor = min(floor, arraysSegmented(values, width))
	}
	return floor
}

// arraysSegmented finds the cheapest cut into segments, each of which costs 40 bits and has one width.
func arraysSegmented(values []uint32, width int) int {
	type cut struct{ bits, segments int }
	best := cut{40, 1}
	ending := slices.Repeat([]cut{best}, width+1) // by the width of the last segment
	for _, v := range values {
		restart := cut{best.bits + 40, best.segments + 1}
		best = cut{bits: math.MaxInt}
		for w := range ending {
			if w < bits.Len32(v) {
				ending[w].bits = math.MaxInt
				continue
			}
			if ending[w].bits > restart.bits {
				ending[w] = restart
			}
			if ending[w].bits += w; ending[w].bits < best.bits {
				best = ending[w]
			}
		}
	}
	return 36 + 5*best.segments + 4*((best.bits-40*best.segments)/32)
}
