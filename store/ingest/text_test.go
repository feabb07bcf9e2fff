package ingest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest/internal/jsontext"
)

func gzipped(t testing.TB, text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.String()
}

func TestEveryTextFormatTakesOrdinaryVariation(t *testing.T) {
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	for _, file := range []struct {
		name, text string
		opts       Options
		want       []store.Sequence
	}{
		{"a.txt", "oné\n two \n", Options{}, []store.Sequence{seq("0", "", 1, "oné"), seq("1", "", 1, " two ")}},
		{"a.jsonl", "{\"id\": 7, \"y\": \"é\"}\n{\"y\":null,\"id\":\"b\"}\n", Options{Key: "id", Label: "y"},
			[]store.Sequence{seq("7", "é", 1, `{"id": 7, "y": "é"}`), seq("b", "", 1, `{"y":null,"id":"b"}`)}},
		{"a.csv", "id,y\n007,é\nnull,\"a,b\"\n", Options{Key: "id", Label: "y"},
			[]store.Sequence{seq("007", "é", 1, "007,é"), seq("null", "a,b", 1, `null,"a,b"`)}},
		{"a.ctf", "03 |x 1 |y 2:1\n|x 2\n1 |x 3 |y 0:1 |# é\n", Options{Label: "y"},
			[]store.Sequence{seq("3", "2", 2, "03 |x 1 |y 2:1\n|x 2\n"), seq("1", "0", 1, "1 |x 3 |y 0:1 |# é\n")}},
	} {
		t.Run(file.name, func(t *testing.T) {
			w := newWorkspace(t)
			for name, text := range map[string]string{
				"clean":            file.text,
				"BOM":              byteOrderMark + file.text,
				"CRLF":             strings.ReplaceAll(file.text, "\n", "\r\n"),
				"CR":               strings.ReplaceAll(file.text, "\n", "\r"),
				"no final newline": strings.TrimSuffix(file.text, "\n"),
				"empty rows":       "\n" + strings.ReplaceAll(file.text, "\n", "\n \n\n"),
			} {
				require.Equal(t, file.want, w.read(file.name, text, file.opts), name)
				if inPlace := file.opts; file.name != "a.csv" {
					inPlace.InPlace = true
					require.Equal(t, file.want, w.read(file.name, text, inPlace), name+" in place")
				}
			}
			utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file.text)
			require.NoError(t, err)
			require.Equal(t, file.want, w.read(file.name, utf16, file.opts))
			require.Equal(t, file.want, w.read(file.name+".gz", gzipped(t, file.text), file.opts))
			require.Equal(t, file.want, w.read(file.name+".zst", string(encoder.EncodeAll([]byte(file.text), nil)), file.opts))

			piped := file.opts
			piped.Stdin = strings.NewReader(file.text)
			require.Equal(t, file.want, w.all(w.load(piped, "-")))

			latin, opts := strings.ReplaceAll(file.text, "é", "\xe9"), file.opts
			require.NotZero(t, w.refuse(opts, w.write(file.name, latin)).Line)
			opts.Encoding = "windows-1252"
			require.Equal(t, file.want, w.read(file.name, latin, opts))
		})
	}
}

func TestRecordsOfAnySizeCrossBlocks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var lines, table, ctf strings.Builder
	var want [3][]store.Sequence
	table.WriteString("id,text\n")
	for i := range 3000 {
		repeats, key := 1+random.IntN(20), fmt.Sprint(i)
		if i%400 == 7 {
			repeats = random.IntN(90_000)
		}
		for j, part := range []struct {
			file       *strings.Builder
			text, tail string
			samples    int
		}{
			{&lines, strings.Repeat("some words", repeats), "\r\n", 1},
			{&table, key + `,"` + strings.Repeat("a \"\"b\"\",\n", repeats) + `"`, "\n", 1},
			{&ctf, strings.Repeat(key+" |x 1.5\n", repeats), "", repeats},
		} {
			part.file.WriteString(part.text + part.tail)
			want[j] = append(want[j], seq(key, "", part.samples, part.text))
		}
	}
	w := newWorkspace(t)
	require.Equal(t, want[0], w.read("a.txt", lines.String(), Options{}))
	require.Equal(t, want[0], w.read("a.txt", lines.String(), Options{InPlace: true}))
	require.Equal(t, want[1], w.read("a.csv", table.String(), Options{Key: "id"}))
	require.Equal(t, want[2], w.read("a.ctf", ctf.String(), Options{InPlace: true}))

	bad := w.refuse(Options{}, w.write("b.csv", table.String()+"1,2,3\n"))
	require.Equal(t, strings.Count(table.String(), "\n")+1, bad.Line)
}

func TestJSONFields(t *testing.T) {
	w := newWorkspace(t)
	const line = `{"m":{"id":"a\u00e9\ud83d\ude00","tags":["x","y"]},"a.b":true,"t":[1,-2,300],"n":4.0,"s":"p\nq","loss":NaN}`
	require.Equal(t, []store.Sequence{seq("aé😀", "y", 4, line)}, w.read("a.jsonl", line, Options{Key: "m.id", Label: "m.tags.1", Samples: "n"}))
	require.Equal(t, []store.Sequence{seq("0", "true", 3, "p\nq")}, w.read("a.jsonl", line, Options{Label: "a.b", Data: "s", Samples: "t"}))
	require.Equal(t, []store.Sequence{seq("0", "", 1, `["x","y"]`)}, w.read("a.jsonl", line, Options{Data: "m.tags"}))
	require.Equal(t, []store.Sequence{seq("0", "", 3, "\x01\x00\xfe\xff\x2c\x01")}, w.read("a.jsonl", line, Options{Data: "t", DType: "int16"}))
	require.Equal(t, listSchema(dtypeNamed("int32")), w.load(Options{Data: "t"}, w.write("a.jsonl", line)).Schema())
	require.Equal(t, []store.Sequence{seq("0", "", 2, "\x01\x02")}, w.read("a.txt", "1 2", Options{DType: "uint8"}))

	want := []store.Sequence{seq("1", "", 1, `{"id":1}`), seq("2", "", 1, `{"id":2}`)}
	for _, document := range []string{`[{"id": 1}, {"id": 2}]`, "[\n {\"id\": 1},\n {\"id\": 2}\n]\n", "{\n \"id\": 1\n}\n{\n \"id\": 2\n}"} {
		require.Equal(t, want, w.read("a.json", document, Options{Key: "id"}))
	}
}

func TestBadInputNamesItsPlace(t *testing.T) {
	w := newWorkspace(t)
	deep := strings.Repeat("[", jsontext.MaxNesting+1) + strings.Repeat("]", jsontext.MaxNesting+1)
	for _, c := range []struct {
		name, text  string
		opts        Options
		line        int
		field, says string
	}{
		{"a.jsonl", "{\"a\":1}\n\n{\"b\":{\"c\":2}}\n", Options{Key: "a"}, 3, "a", `"b", "b.c"`},
		{"a.jsonl", "{\"a\":1}\n{\"a\":1,}\n", Options{}, 2, "", "column 8"},
		{"a.jsonl", "{\"a\":1}\n{\"a\":", Options{}, 2, "", "ends"},
		{"a.jsonl", "[]\n" + deep, Options{}, 2, "", "1000"},
		{"a.jsonl", "{\"a\":1}\n\n{\"a\":2}\n{\"a\":3}\n\n{\"a\":2}", Options{Key: "a"}, 6, "a", "line 3"},
		{"a.jsonl", `{"a":null}`, Options{Key: "a"}, 1, "a", "empty"},
		{"a.jsonl", `{"a":[1]}`, Options{Label: "a"}, 1, "a", "[1]"},
		{"a.jsonl", `{"a":[70000]}`, Options{Data: "a", DType: "uint16"}, 1, "a", "70000"},
		{"a.txt", "127\n128", Options{DType: "int8"}, 2, "", "128"},
		{"a.txt", "255\n18446744073709551617", Options{DType: "uint8"}, 2, "", "does not fit"},
		{"a.txt", "1,,2", Options{DType: "uint8"}, 1, "", "not an integer"},
		{"a.jsonl", `{"a":0}`, Options{Samples: "a"}, 1, "a", "sample count"},
		{"a.jsonl", `{"a":"` + strings.Repeat("k", store.MaxKeySize+1) + `"}`, Options{Key: "a"}, 1, "a", "32768"},
		{"a.json", `[{"a":1},{"a":2}`, Options{}, 0, "", "JSON"},
		{"a.csv", "a,b\n1,x\n", Options{Label: "c"}, 1, "c", `"a", "b"`},
		{"a.csv", "a,b,c\nx,\"p\nq\",z\nx,y\nx,y,z\n", Options{}, 4, "c", "2 fields"},
		{"a.csv", "a,b\nx,y\nx,\"y\nx,y\n", Options{}, 3, "", "never closed"},
		{"a.csv", "1.5,x\n2.5,y\n", Options{}, 1, "", "--no-header"},
		{"a.csv", "Orders, March\n\nid,y\n1,p\n", Options{}, 1, "", "--header-line"},
		{"a.csv", "x,y\na,cat\nb,dog\nc,cat\n", Options{Label: "cat"}, 1, "cat", `"x", "y"`},
		{"a.ctf", "1 |a 1\n1 |a 2 |a 3\n", Options{InPlace: true}, 2, "a", "twice"},
		{"a.ctf", "1 |a 1\n2 |a .5\n", Options{}, 2, "a", ".5"},
		{"a.ctf", "1 |a 1\n2 |a 1\n1 |a 1\n", Options{}, 3, "", "line 1"},
		{"a.ctf", "1 |a 1\n", Options{Samples: "b"}, 0, "b", `"a"`},
		{"a.txt.gz", gzipped(t, strings.Repeat("line\n", 99))[:20], Options{}, 0, "", "cut short"},
		{"a.txt.gz", gzipped(t, "line"), Options{InPlace: true}, 0, "", "uncompressed"},
		{"a.txt", "\n\n", Options{}, 0, "", "no records"},
		{"a.jsonl", "{}", Options{NoHeader: true}, 0, "", "--no-header"},
		{"a.parquet", "PAR1\x15", Options{}, 0, "", "columnar"},
	} {
		path := w.write(c.name, c.text)
		bad := w.refuse(c.opts, path)
		require.Equal(t, []any{path, c.line, c.field}, []any{bad.File, bad.Line, bad.Field}, bad.Error())
		require.ErrorContains(t, bad.Err, c.says)
	}
	require.Equal(t, "missing.csv", w.refuse(Options{}, "missing.csv").File)
}

// endless is a line that never ends.
type endless struct{}

func (endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{'x'}, len(p))), nil
}

func TestAnEndlessRecordIsRefused(t *testing.T) {
	bad := newWorkspace(t).refuse(Options{Stdin: io.MultiReader(strings.NewReader("a\nb\n"), endless{})}, "-")
	require.Equal(t, 3, bad.Line)
}

func TestCancellingStopsAnImportThatWaitsForInput(t *testing.T) {
	w := newWorkspace(t)
	ctx, cancel := context.WithCancel(t.Context())
	stdin, feed := io.Pipe()
	defer feed.Close()
	go func() {
		_, _ = io.WriteString(feed, strings.Repeat("a line\n", 200_000))
		cancel()
	}()
	_, err := Import(ctx, w.store, "d", []string{"-"}, &Options{Stdin: stdin})
	require.ErrorIs(t, err, context.Canceled)
	require.Empty(t, w.objects())
}

func TestManyFilesAndAppends(t *testing.T) {
	w := newWorkspace(t)
	var done, total int64
	opts := Options{Key: "id", Progress: func(d, t int64) { done, total = d, t }}
	ds := w.load(opts, w.write("1.csv", "id,y\na,p\n"), w.write("2.csv", ""), w.write("3.csv", "Y;ID\nq;b\n"))
	require.Equal(t, [2]int64{18, 18}, [2]int64{done, total})

	opts.Append = true
	_, err := Import(t.Context(), w.store, ds.Name(), []string{w.write("4.tsv", "y\tid\nr\tc\n")}, &opts)
	require.NoError(t, err)
	for name, text := range map[string]string{"5.csv": "id,z\nd,s\n", "6.jsonl": `{"id":"d"}`, "7.csv": "id,y\nb,s\n"} {
		_, err = Import(t.Context(), w.store, ds.Name(), []string{w.write(name, text)}, &opts)
		require.ErrorIs(t, err, store.ErrInvalid)
		require.ErrorContains(t, err, name)
	}
	ds, err = w.store.Dataset(ds.Name())
	require.NoError(t, err)
	require.Equal(t, []store.Sequence{seq("a", "", 1, "a,p"), seq("b", "", 1, "b,q"), seq("c", "", 1, "c,r")}, w.all(ds))
}

// Long records share a buffer, and files share their blocks.
func TestLongRecordsAmongShortOnes(t *testing.T) {
	w := newWorkspace(t)
	random := rand.New(rand.NewPCG(1, 2))
	var want, paths []string
	for file := range 3 {
		text := "n,text\n"
		for _, size := range []int{3 << 20, 3 << 20, 10, 600 << 10, 5 << 20, 10, 2 << 20, 200 << 10, 3 << 20}[4*file:] {
			want = append(want, strings.Repeat(string(rune('a'+random.IntN(26))), size+random.IntN(1000))+"\n.")
			text += "1,\"" + want[len(want)-1] + "\"\nn,text\n"
		}
		paths = append(paths, w.write(strconv.Itoa(file)+".csv", text))
	}
	got := w.all(w.load(Options{Data: "text"}, paths...))
	require.Len(t, got, len(want))
	for i := range got {
		require.True(t, want[i] == string(got[i].Data), "record %d", i)
	}
}
