package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// An ingestRecord appends record number i of a file.
type ingestRecord func(dst []byte, g *ingestGenerator, i int) []byte

// An ingestGenerator makes text of words with a skewed frequency.
type ingestGenerator struct {
	*rand.Rand
	words []string
}

func newIngestGenerator() *ingestGenerator {
	g := &ingestGenerator{Rand: rand.New(rand.NewPCG(6, 6))}
	vocabulary := make([]string, 5000)
	for i := range vocabulary {
		for range 2 + g.IntN(8) {
			vocabulary[i] += string(rune('a' + g.IntN(26)))
		}
	}
	for range 1 << 18 {
		word := vocabulary[int(math.Pow(float64(len(vocabulary)), g.Float64()))-1]
		switch roll := g.IntN(1000); {
		case roll < 50:
			word += ","
		case roll < 55:
			word += "é"
		case roll < 58:
			word = `"` + word + `"`
		case roll < 61:
			word += "\n"
		}
		g.words = append(g.words, word)
	}
	return g
}

// text returns about the given number of bytes on average.
func (g *ingestGenerator) text(mean float64) string {
	n := min(1+int(mean/6.6*math.Exp(0.6*g.NormFloat64()-0.18)), len(g.words)/2)
	start := g.IntN(len(g.words) - n)
	return strings.Join(g.words[start:start+n], " ")
}

// ingestKey is one-to-one, and scatters the rows.
func ingestKey(i int) uint64 { return uint64(i) * 0x9e3779b97f4a7c15 }

var (
	ingestJSONEscaper = strings.NewReplacer(`"`, `\"`, "\n", `\n`)
	ingestCSVEscaper  = strings.NewReplacer(`"`, `""`)
)

func ingestJSONRecord(dst []byte, g *ingestGenerator, i int) []byte {
	return fmt.Appendf(dst, `{"id": "doc-%016x", "label": "class_%d", "score": 0.%d, "text": "%s"}`+"\n",
		ingestKey(i), g.IntN(100), g.IntN(10000), ingestJSONEscaper.Replace(g.text(250)))
}

func ingestCSVRecord(dst []byte, g *ingestGenerator, i int) []byte {
	text := g.text(250)
	if strings.ContainsAny(text, ",\"\n") {
		text = `"` + ingestCSVEscaper.Replace(text) + `"`
	}
	return fmt.Appendf(dst, "doc-%016x,class_%d,0.%d,%s\n", ingestKey(i), g.IntN(100), g.IntN(10000), text)
}

func ingestLine(dst []byte, g *ingestGenerator, _ int) []byte {
	return append(append(dst, strings.ReplaceAll(g.text(100), "\n", ".")...), '\n')
}

func ingestCTFSequence(dst []byte, g *ingestGenerator, i int) []byte {
	for range 3 + g.IntN(38) {
		dst = strconv.AppendInt(dst, int64(i+1), 10)
		dst = strconv.AppendInt(append(dst, "\t|word "...), int64(g.IntN(50_000)), 10)
		dst = strconv.AppendInt(append(dst, ":1\t|tag "...), int64(g.IntN(100)), 10)
		dst = append(dst, ":1\n"...)
	}
	return dst
}

// ingestGenerate writes files that together have about size bytes.
func ingestGenerate(dir, ext string, files, size int, header string, record ingestRecord) (*ingestInput, error) {
	in, g := &ingestInput{out: filepath.Join(dir, "out")}, newIngestGenerator()
	for part := range files {
		path := filepath.Join(dir, fmt.Sprintf("part-%d.%s", part, ext))
		file, err := os.Create(path)
		if err != nil {
			return in, err
		}
		in.paths, in.bytes = append(in.paths, path), in.bytes+len(header)
		out := bufio.NewWriterSize(file, 1<<20)
		_, _ = out.WriteString(header) // Flush reports a failure
		for line := []byte(nil); in.bytes < size*(part+1)/files; in.records++ {
			line = record(line[:0], g, in.records)
			_, _ = out.Write(line)
			in.bytes += len(line)
		}
		if err := errors.Join(out.Flush(), file.Sync(), file.Close()); err != nil {
			return in, err
		}
	}
	return in, nil
}

func npyHeader(descr, shape string) string {
	return fmt.Sprintf("\x93NUMPY\x01\x00\x76\x00%-117s\n", "{'descr': '"+descr+"', 'fortran_order': False, 'shape': "+shape+", }")
}

func ingestGenerateArray(dir string, size int) (*ingestInput, error) {
	const values = 784
	rows := max(1, size/(4*values))
	start := npyHeader("<f4", fmt.Sprintf("(%d, %d)", rows, values))
	in, err := ingestGenerate(dir, "npy", 1, len(start)+4*values*rows, start, func(dst []byte, g *ingestGenerator, _ int) []byte {
		for range values {
			dst = binary.LittleEndian.AppendUint32(dst, math.Float32bits(g.Float32()))
		}
		return dst
	})
	labels := []byte(npyHeader("<i8", fmt.Sprintf("(%d,)", rows)))
	for i := range rows {
		labels = binary.LittleEndian.AppendUint64(labels, ingestKey(i)>>32%10)
	}
	in.options.Labels = []string{filepath.Join(dir, "labels.npy")}
	return in, errors.Join(err, os.WriteFile(in.options.Labels[0], labels, 0o600))
}
