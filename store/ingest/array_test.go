package ingest

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/store"
)

func (w *workspace) importArray(path string, opts ArrayOptions) (*store.Array, error) {
	w.datasets++
	name := strconv.Itoa(w.datasets)
	if _, err := ImportArray(w.Context(), w.store, name, path, &opts); err != nil {
		_, missing := w.store.Array(name)
		require.ErrorIs(w, missing, store.ErrNotFound)
		return nil, err
	}
	return w.store.Array(name)
}

func (w *workspace) exportArray(a *store.Array, format Format) string {
	var out bytes.Buffer
	require.NoError(w, ExportArray(w.Context(), &out, a, format))
	return out.String()
}

// numbers imports a file, and returns its values with spaces between.
func (w *workspace) numbers(path string, opts ArrayOptions) string {
	w.Helper()
	a, err := w.importArray(path, opts)
	require.NoError(w, err)
	return strings.Join(strings.Fields(w.exportArray(a, Lines)), " ")
}

func TestArraySpellings(t *testing.T) {
	w := newWorkspace(t)
	for _, c := range []struct{ name, column, text string }{
		{"a.txt", "", "1,-20,300"},
		{"a.txt", "", "1 -20\t300\n"},
		{"a.txt", "", "\xef\xbb\xbf\r\n1,\r\n\r\n-20 , 300,\r\n"},
		{"a.txt", "", "1\r-20\r300\r"},
		{"a.txt", "", "\xff\xfe1\x00;\x00-\x002\x000\x00;\x003\x000\x000\x00"},
		{"a.txt", "", "+1 -20.0 3.000000000000000000e+02"},
		{"a.csv", "", "# 3 counts, 1 a line\n1\n,,,\n-20\n300"},
		{"a.csv", "", `"1","-20","300"`},
		{"a.csv", "", "count\n1\n-20\n300\n"},
		{"a.json", "", "[\n true, -20,\n 300]"},
		{"a.csv", "n", "id;n\na;1\nb; -20\nc;300\n"},
		{"a.jsonl", "n", `{"n":[1,-20]}` + "\n" + `{"n":[]}` + "\n" + `{"n":[300]}`},
		{"a.npy", "", npyFile(">i2", false, "(3,)", "\x00\x01\xff\xec\x01\x2c")},
	} {
		require.Equal(t, "1 -20 300", w.numbers(w.write(c.name, c.text), ArrayOptions{Column: c.column}), "%q", c.text)
	}
	for _, text := range []string{"", "1 2 3 4", "18446744073709551615 0", "-9223372036854775808 9223372036854775807"} {
		require.Equal(t, text, w.numbers(w.write("a.txt", text), ArrayOptions{}))
	}
	for text, want := range map[string]string{
		"12 500 7": "12 500 7", "001 123 004": "1 123 4", "12.000 0.000": "12 0", "12.000\n1234.000": "12 1234", "1, 200, 300": "1 200 300",
		"10.000": "10", "950\n12.000\n": "950 12",
	} {
		require.Equal(t, want, w.numbers(w.write("a.txt", text), ArrayOptions{}))
	}
	require.Equal(t, "0 1", w.numbers(w.write("a.txt", "1.250\n2.500"), ArrayOptions{Bins: &store.BinOptions{}}))
	require.Equal(t, "100 200 300", w.numbers(w.write("a.txt", "100,200\n300\n"), ArrayOptions{}))
}

func TestArrayOnOneLongLine(t *testing.T) {
	w := newWorkspace(t)
	var text []byte
	for i := range 200_000 {
		text = append(strconv.AppendInt(text, int64(i*i), 10), ',')
	}
	a, err := w.importArray("-", ArrayOptions{Stdin: bytes.NewReader(text)})
	require.NoError(t, err)
	require.True(t, strings.ReplaceAll(string(text), ",", "\n") == w.exportArray(a, Lines))
}

func TestArrayRefusals(t *testing.T) {
	w := newWorkspace(t)
	bins := ArrayOptions{Bins: &store.BinOptions{}}
	for _, c := range []struct {
		name, text string
		opts       ArrayOptions
		line       int
	}{
		{"a.txt", "1\n2\n3x\n", ArrayOptions{}, 3},
		{"a.txt", "age\n2\n", ArrayOptions{}, 1},
		{"a.csv", "1O\n2\n", ArrayOptions{}, 0},
		{"a.txt", ",1", ArrayOptions{}, 1},
		{"a.npy", npyFile("<f4", false, "(1,)", "\x00\x00\xc0\x3f"), ArrayOptions{}, 0},
		{"a.txt", "1\n2.5", ArrayOptions{}, 2},
		{"a.txt", "1\n0x1p4", ArrayOptions{}, 2},
		{"a.txt", "1\n2,,3", ArrayOptions{}, 2},
		{"a.txt", "1\nNaN", ArrayOptions{}, 2},
		{"a.txt", "1\n18446744073709551616", ArrayOptions{}, 2},
		{"a.txt", "1\n1e19", ArrayOptions{}, 2},
		{"a.txt", "-1\n\n9223372036854775808", ArrayOptions{}, 3},
		{"a.txt", "950\n12,000\n", ArrayOptions{}, 2},
		{"a.txt", "1,5;2,25", bins, 1},
		{"a.txt", "1,5\n2,25\n", bins, 1},
		{"a.txt", "950\n12 500\n", ArrayOptions{}, 2},
		{"a.txt", "1\n" + strings.Repeat("0", 1<<20), bins, 2},
		{"a.csv", "a,b\n1,2\n3,\n", ArrayOptions{Column: "b"}, 3},
		{"a.csv", "a,b\n1,2\n", ArrayOptions{}, 0},
		{"a.txt", "12 000", ArrayOptions{}, 1},
		{"a.txt", "7 8\n12 000 13 000\n", ArrayOptions{}, 2},
		{"a.txt", "7, 112 500, 13 200", ArrayOptions{}, 1},
		{"a.txt", "7,000, 8,000", ArrayOptions{}, 1},
	} {
		_, err := w.importArray(w.write(c.name, c.text), c.opts)
		var bad *InputError
		require.ErrorAs(t, err, &bad, "%.20q", c.text)
		require.Equal(t, c.line, bad.Line, "%v", err)
	}
}

func TestArrayBins(t *testing.T) {
	w := newWorkspace(t)
	a, err := w.importArray(w.write("a.txt", "0.5, ?, -3,, 7, NA"), ArrayOptions{Bins: &store.BinOptions{}})
	require.NoError(t, err)
	require.Equal(t, intarray.Edges{-1.25, 3.75, math.Inf(1)}, a.Edges())
	require.Equal(t, "1\n3\n0\n3\n2\n3\n", w.exportArray(a, ""))
}

func TestArrayExportsReadBack(t *testing.T) {
	w := newWorkspace(t)
	for _, text := range []string{"", "-5 7", "18446744073709551615 1"} {
		a, err := w.importArray(w.write("a.txt", text), ArrayOptions{})
		require.NoError(t, err)
		for format, column := range map[Format]string{Lines: "", NPY: "", CSV: "", JSONL: "value"} {
			path := w.write("back."+string(format), w.exportArray(a, format))
			require.Equal(t, text, w.numbers(path, ArrayOptions{Column: column}), format)
		}
		require.ErrorIs(t, ExportArray(t.Context(), new(bytes.Buffer), a, Tar), store.ErrInvalid)
	}
}

// Plain integers come out as strconv reads them, and nothing else panics.
func FuzzNumberScanner(f *testing.F) {
	f.Add("1, -2;3 [4e1] \"5\" ?")
	f.Add("999999999999999999 9223372036854775807")
	f.Fuzz(func(t *testing.T, text string) {
		text = text[:min(len(text), arrayBatch-1)]
		s := numberScanner{sink: new(arraySink), line: 1, awaited: true}
		failure := s.scan([]byte(text))
		var want []int64
		for _, field := range strings.FieldsFunc(text, func(c rune) bool { return c == ' ' }) {
			v, err := strconv.ParseInt(field, 10, 64)
			if err != nil || len(field) == 3 && field[0] == '0' {
				return
			}
			want = append(want, v)
		}
		require.NoError(t, failure)
		require.Equal(t, want, s.sink.ints)
	})
}

func TestArrayKeepsEmptyFieldsInPlace(t *testing.T) {
	w := newWorkspace(t)
	for _, c := range []struct{ name, text, want string }{
		{"a.csv", "1,2\n,4\n", "[1 2 NaN 4]"},
		{"a.csv", "1,2,\n3,4,\n", "[1 2 3 4]"},
		{"a.txt", "1, 2,\n3, 4\n", "[1 2 3 4]"},
		{"a.tsv", "1\t\t3\n\t5\t6\n", "[1 NaN 3 NaN 5 6]"},
		{"a.txt", "1\t\t3\n", "[1 3]"},
		{"a.json", "[[1,2],[],[3]]", "[1 2 3]"},
		{"a.txt", "[1, 2,\n 3, 4]\n[5, 6,\n 7]\n,[8]", "[1 2 3 4 5 6 7 8]"},
		{"a.csv", "#N/A\n1\n", "[NaN 1]"},
		{"a.csv", "<NA>\n1\n", "[NaN 1]"},
	} {
		got, _, err := ReadNumbers(t.Context(), w.write(c.name, c.text), "", nil)
		require.NoError(t, err, "%q", c.text)
		require.Equal(t, c.want, fmt.Sprint(got), "%q", c.text)
	}
	for text, line := range map[string]int{"1,2,3\n4,5,\n7,8,9": 2, "1,2,\n4,5,6\n7,8,9": 1, "1,2,3\n4,5,": 2, "1 2\n+-5": 2} {
		_, _, err := ReadNumbers(t.Context(), w.write("a.csv", text), "", nil)
		var bad *InputError
		require.ErrorAs(t, err, &bad, "%q", text)
		require.Equal(t, line, bad.Line, "%v", err)
	}
}

func TestArrayOfOneColumnWithNoHeader(t *testing.T) {
	w := newWorkspace(t)
	require.Equal(t, "5 6", w.numbers(w.write("a.csv", "5\n6\n"), ArrayOptions{NoHeader: true}))
}

func TestArrayImportCancelledAfterReading(t *testing.T) {
	w := newWorkspace(t)
	for _, bins := range []*store.BinOptions{nil, {}} {
		ctx, cancel := context.WithCancel(t.Context())
		options := ArrayOptions{Bins: bins, Progress: func(done, total int64) {
			if done == total {
				cancel()
			}
		}}
		_, err := ImportArray(ctx, w.store, "a", w.write("a.txt", "1 2 3"), &options)
		cancel()
		require.ErrorIs(t, err, context.Canceled)
		_, err = w.store.Array("a")
		require.ErrorIs(t, err, store.ErrNotFound)
	}
}

func TestArrayNotesATotalRow(t *testing.T) {
	w := newWorkspace(t)
	for i, c := range []struct {
		rows  string
		bins  *store.BinOptions
		notes int
	}{
		{"a,1\nb,20\nc,300\nTotal,321\n", nil, 1},
		{"a,0.1\nb,\nc,0.2\nd,0.4\nTotal,0.7\n", &store.BinOptions{}, 1},
		{"a,1\nb,20\nc,300\nd,322\n", nil, 0},
		{"a,0\nb,1\nc,0\nd,1\n", nil, 0},
	} {
		options := ArrayOptions{Column: "n", Bins: c.bins}
		result, err := ImportArray(t.Context(), w.store, strconv.Itoa(i), w.write("a.csv", "id,n\n"+c.rows), &options)
		require.NoError(t, err)
		require.Len(t, result.Notes, c.notes, c.rows)
		require.Equal(t, strings.Count(c.rows, "\n"), result.Added)
	}
}

func TestArrayColumnsKeepMissingValues(t *testing.T) {
	w := newWorkspace(t)
	for name, text := range map[string]string{
		"a.csv":   "x\n1.5\n\"\"\n\n3\n",
		"b.csv":   "x\r\n1.5\r\n\"\"\r\n\r\n3\r\n",
		"a.jsonl": `{"x":"1.50"}` + "\n" + `{"x":null}` + "\n" + `{"x":"3"}`,
	} {
		got, _, err := ReadNumbers(t.Context(), w.write(name, text), "x", nil)
		require.NoError(t, err, name)
		require.Equal(t, "[1.5 NaN 3]", fmt.Sprint(got), name)
	}
}
