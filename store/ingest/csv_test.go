package ingest

import (
	"bytes"
	"encoding/csv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

func TestCSVAsPeopleSaveIt(t *testing.T) {
	w := newWorkspace(t)
	const rows = "007,\"a, \"\"b\"\"\nc\",x\n2,5 nails,y\n3,,y\n"
	want := []store.Sequence{seq("007", "x", 1, "007,\"a, \"\"b\"\"\nc\",x"), seq("2", "y", 1, "2,5 nails,y"), seq("3", "y", 1, "3,,y")}
	for name, text := range map[string]string{
		"clean":               "id,text,label\n" + rows,
		"CRLF in quotes":      strings.ReplaceAll("id,text,label\n"+rows, "\n", "\r\n"),
		"semicolons":          "id;text;label\n007;\"a, \"\"b\"\"\nc\";x\n2;5 nails;y\n3;;y\n",
		"tabs":                "id\ttext\tlabel\n007\t\"a, \"\"b\"\"\nc\"\tx\n2\t5 nails\ty\n3\t\ty\n",
		"separator line":      "sep=:\nid:text:label\n007:\"a, \"\"b\"\"\nc\":x\n2:5 nails:y\n3::y\n",
		"comma and space":     "id, text, label\n007, \"a, \"\"b\"\"\nc\", x\n2, 5 nails, y\n3, , y\n",
		"spaces in rows only": "id,text,label\n007, \"a, \"\"b\"\"\nc\", x\n2, 5 nails, y\n3, , y\n",
		"trailing tab":        "id\ttext\tlabel\t\n007\t\"a, \"\"b\"\"\nc\"\tx\t\n2\t5 nails\ty\t\n3\t\ty\t\n",
		"all quoted":          "\"id\",\"text\",\"label\"\n\"007\",\"a, \"\"b\"\"\nc\",\"x\"\n\"2\",\"5 nails\",\"y\"\n\"3\",\"\",\"y\"\n",
		"title":               "Orders in March\n\nid,text,label\n" + rows,
		"padded title":        "Orders,,\n,,\nid,text,label\n" + rows + ",,\n",
		"comments":            "# made by a tool, version 2\n# ok\nid,text,label\n" + rows,
		"trailing separator":  "id,text,label,\n007,\"a, \"\"b\"\"\nc\",x,\n2,5 nails,y,\n3,,y,\n",
		"joined files":        "id,text,label\n" + strings.Replace(rows, "2,5", byteOrderMark+"id,text,label\n2,5", 1),
	} {
		path := w.write("a.csv", text)
		require.Equal(t, want, w.all(w.load(Options{Key: "ID", Label: "label"}, path)), name)
		plain := w.load(Options{}, path)
		require.Equal(t, []string{"id", "text", "label"}, plain.Schema().Columns, name)
		require.Equal(t, len(want), plain.Len(), name)
	}
	require.Equal(t, want, w.read("a.csv", rows, Options{NoHeader: true, Key: "1", Label: "3"}))
	require.Equal(t, want, w.read("a.csv", rows, Options{Columns: []string{"a", "b", "c"}, Key: "a", Label: "c"}))
	require.Equal(t, want, w.read("a.csv", "x,y,z\nid,text,label\n"+rows, Options{HeaderLine: 2, Key: "id", Label: "label"}))
	require.Equal(t, []store.Sequence{seq("0", "", 1, "a, b"), seq("1", "", 1, "c, d")}, w.read("a.csv", "text\na, b\nc, d\n", Options{Data: "text"}))
	require.Equal(t, want, w.read("a.csv", "Orders,March,2026\nid,text,label\n"+rows, Options{Key: "id", Label: "label"}))
	require.Equal(t, []string{"1", "a", "a_3"}, w.load(Options{}, w.write("a.csv", ",a,a\n0,x,y\n")).Schema().Columns)
}

func TestTSVWithBareQuotes(t *testing.T) {
	w := newWorkspace(t)
	filler := strings.Repeat("plain\tz\n", 50_000) // so that the quotes are not seen at the start
	for _, texts := range [][]string{{`a 5" nail`}, {`"Hi" she said`}, {`"open`, `shut"`}, {`"never shut`, "x"}} {
		for _, around := range []string{"", filler} {
			text := "text\tlabel\n" + around + strings.Join(texts, "\tq\n") + "\tq\n" + around
			var got []string
			for _, seq := range w.read("a.tsv", text, Options{Data: "text", Label: "label"}) {
				if seq.Label == "q" {
					got = append(got, string(seq.Data))
				}
			}
			require.Equal(t, texts, got)
		}
	}
}

// FuzzCSV checks that the scanner agrees with encoding/csv on whatever that reads,
// and that a stored row is canonical and gives its fields back.
func FuzzCSV(f *testing.F) {
	for _, seed := range []string{"a,b\n", "\"a\"\"b\",\"c\r\nd\",\r\n", `a"b, "c" ,"d`, `"",""`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var r row
		err := storedDialect.scan(&r, text, true, new(arena))
		oracle := csv.NewReader(bytes.NewReader(text))
		want, oracleErr := oracle.Read()
		// The scanner also drops a byte order mark and doubled carriage returns, and keeps empty rows.
		if oracleErr == nil && text[0] > '\r' && text[0] != byteOrderMark[0] && !bytes.Contains(text, []byte("\r\r")) {
			require.NoError(t, err)
			require.Len(t, r.fields, len(want))
			for i := range want {
				require.Equal(t, want[i], string(r.fields[i]))
			}
			require.EqualValues(t, oracle.InputOffset(), r.size)
		}
		if err != nil {
			return
		}
		stored := appendRow(nil, r.fields, false)
		require.Equal(t, stored, appendRow(nil, r.fields, r.plain))
		if r.stored != nil {
			require.Equal(t, string(stored), string(r.stored))
		}
		fields, err := Fields(nil, stored)
		require.NoError(t, err)
		require.Len(t, fields, len(r.fields))
		for i := range fields {
			require.Equal(t, string(r.fields[i]), string(fields[i]))
		}
	})
}
