package ingest

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

func TestCSVKeepsItsHeaderAndEveryRow(t *testing.T) {
	const two = `{"text":"hi","label":"a"}` + "\n" + `{"text":"yo","label":"b"}` + "\n"
	for name, c := range map[string]struct {
		file, text, want string
		opts             Options
	}{
		"unused columns in rows": {file: "a.csv", text: "text,label\nhi,a,,\nyo,b,,\n", want: two},
		"a remark in the margin": {file: "a.csv", text: "t,l,,\nhi,a,,\nyo,b,,see\n",
			want: `{"t":"hi","l":"a","3":"","4":""}` + "\n" + `{"t":"yo","l":"b","3":"","4":"see"}` + "\n"},
		"a title of two cells":   {file: "a.csv", text: "Orders,March,,\na,b,c,d\nx,y,,\n", want: `{"a":"x","b":"y","c":"","d":""}` + "\n"},
		"spaced header again":    {file: "a.csv", text: "text, label\nhi, a\ntext, label\nyo, b\n", want: two},
		"header again, capitals": {file: "a.csv", text: "text,label\nhi,a\nText,Label\nyo,b\n", want: two},
		"header and --columns":   {file: "a.csv", text: "text,label\nhi,a\nyo,b\n", want: two, opts: Options{Columns: []string{"text", "label"}}},
		"one column with commas": {file: "a.tsv", text: "t\nhi, you\nyo, me\n", want: `{"t":"hi, you"}` + "\n" + `{"t":"yo, me"}` + "\n"},
		"one column with bars": {file: "a.csv", text: "g\na|b\nc\nd|e|f\ng|h\ni|j\n",
			want: `{"g":"a|b"}` + "\n" + `{"g":"c"}` + "\n" + `{"g":"d|e|f"}` + "\n" + `{"g":"g|h"}` + "\n" + `{"g":"i|j"}` + "\n"},
		"one column with a gap": {file: "a.csv", text: "t\nhi\n\"\"\n\nyo\n", want: `{"t":"hi"}` + "\n" + `{"t":""}` + "\n" + `{"t":"yo"}` + "\n"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t)
			require.Equal(t, c.want, w.export(w.load(c.opts, w.write(c.file, c.text)), ExportOptions{}))
		})
	}
}

func TestCSVOfWordsWithNoHeaderIsRefused(t *testing.T) {
	w := newWorkspace(t)
	path := w.write("a.csv", "hello,greet\nmy card,card\nhi there,greet\n")
	require.ErrorContains(t, w.refuse(Options{}, path).Err, "--no-header")
	require.Equal(t, 3, w.load(Options{NoHeader: true}, path).Len())
	path = w.write("b.csv", "text,spam\nbuy now,spam\nhi,ham\n")
	require.Equal(t, 2, w.load(Options{Label: "spam"}, path).Len())
	require.Equal(t, 2, w.load(Options{HeaderLine: 1}, path).Len())
}

func TestCSVWhoseFirstRowIsLikeTheRestIsRefused(t *testing.T) {
	w := newWorkspace(t)
	for _, text := range []string{
		"I am still waiting on my card,arrival\nWhat can I do about this fee?,fees\nWhere is the nearest branch?,places\n",
		"Where now?,a\nWhy not?,b\n",
		"cat.jpg,cat\ndog.png,dog\n",
		"ann,ann@example.com\nbo,bo@example.org\n",
		"doc-0001,red\ndoc-0002,green\n",
		"2026-01-02,red\n2026-01-03,green\n",
	} {
		require.ErrorContains(t, w.refuse(Options{}, w.write("a.csv", text)).Err, "--no-header", text)
	}
}

func TestAHeaderThatIsAGuessIsNoted(t *testing.T) {
	w := newWorkspace(t)
	for i, c := range []struct {
		text  string
		opts  Options
		noted bool
	}{
		{"apple,fruit\nleek,vegetable\n", Options{}, true},
		{"How did you like the food?,name\ngood,ann\n", Options{}, true},
		{"apple,fruit\nleek,vegetable\n", Options{Label: "fruit"}, false},
		{"apple,fruit\nleek,vegetable\n", Options{HeaderLine: 1}, false},
		{"What did you like about it?,age\nI liked all of it very much,31\n", Options{}, false},
	} {
		result, err := Import(t.Context(), w.store, strconv.Itoa(i), []string{w.write("a.csv", c.text)}, &c.opts)
		require.NoError(t, err, c.text)
		require.Equal(t, 1, result.Added)
		require.Equal(t, c.noted, strings.Contains(strings.Join(result.Notes, ""), "took line 1 as the header"), c.text)
	}
}

func TestEmptyListsDoNotChooseTheLayout(t *testing.T) {
	w := newWorkspace(t)
	for _, empties := range []int{1, 50_000} {
		for value, want := range map[string]string{`["a"]`: layoutJSON, `[[1]]`: layoutJSON, `"a"`: layoutJSON, `[1]`: layoutTensor, `[]`: layoutTensor} {
			for _, text := range []string{
				strings.Repeat(`{"t":[]}`+"\n", empties) + `{"t":` + value + "}",
				"[" + strings.Repeat(`{"t":[]},`, min(empties, 100)) + `{"t":` + value + "}]",
			} {
				ds := w.load(Options{Data: "t"}, w.write("a.json", text))
				require.Equal(t, want, ds.Schema().Format)
				require.Equal(t, strings.Count(text, `"t"`), ds.Len())
				require.True(t, strings.HasSuffix(w.export(ds, ExportOptions{}), "[]\n"+value+"\n"))
			}
		}
	}
}

func TestLabelsDoNotSlipPastBlankLines(t *testing.T) {
	w := newWorkspace(t)
	texts := w.write("texts.txt", "a\n\nb\nc\n")
	require.ErrorContains(t, w.refuse(Options{Labels: []string{w.write("l.txt", "1\n2\n\n3\n")}}, texts).Err, "blank lines")
	want := []store.Sequence{seq("0", "1", 1, "a"), seq("1", "2", 1, "b"), seq("2", "3", 1, "c")}
	for _, labels := range []string{"1\n2\n3\n", "1\n\n2\n3\n"} {
		require.Equal(t, want, w.all(w.load(Options{Labels: []string{w.write("l.txt", labels)}}, texts)))
	}
	missing := w.write("l.npy", npyFile("<f4", false, "(1,)", "\x00\x00\xc0\x7f"))
	require.Equal(t, []store.Sequence{seq("0", "", 1, "a")}, w.read("a.txt", "a\n", Options{Labels: []string{missing}}))
}

func TestNullFirstDoesNotTurnDataIntoJSON(t *testing.T) {
	w := newWorkspace(t)
	for _, value := range []string{`"hi"`, "[1,2]"} {
		bad := w.refuse(Options{Data: "t"}, w.write("a.jsonl", `{"t":null}`+"\n"+`{"t":`+value+"}\n"))
		require.Equal(t, "t", bad.Field)
		require.ErrorContains(t, bad.Err, "null")
	}
	require.Len(t, w.read("a.jsonl", `{"t":null}`+"\n"+`{"t":{"a":1}}`, Options{Data: "t"}), 2)
}

func TestNaNIsNoLabel(t *testing.T) {
	got := newWorkspace(t).read("a.jsonl", `{"t":"x","l":NaN}`+"\n"+`{"t":"y","l":"NaN"}`, Options{Data: "t", Label: "l"})
	require.Equal(t, []store.Sequence{seq("0", "", 1, "x"), seq("1", "NaN", 1, "y")}, got)
}

func TestEmptyJSONListHasNoRecords(t *testing.T) {
	w := newWorkspace(t)
	require.Equal(t, 1, w.load(Options{}, w.write("a.json", "[]\n"), w.write("b.json", `[{"a":1}]`)).Len())
}

func TestEnvelopesAreNotIndexedInPlace(t *testing.T) {
	w := newWorkspace(t)
	exported := w.export(w.load(Options{}, w.write("a.txt", "one\n")), ExportOptions{JSON: true})
	require.ErrorContains(t, w.refuse(Options{InPlace: true}, w.write("a.jsonl", exported)).Err, "in place")
}

func TestCSVExportKeepsCellsWhole(t *testing.T) {
	w := newWorkspace(t)
	ds := w.load(Options{}, w.write("a.jsonl", `{"t":"a;=1+1"}`+"\n"+`{"t":"a\t=2"}`+"\n"+`{"t":""}`))
	exported := w.export(ds, ExportOptions{Format: CSV})
	require.Equal(t, "t\n\"a;=1+1\"\n\"a\t=2\"\n\"\"\n", exported)
	again := w.load(Options{}, w.write("a.csv", exported))
	require.Equal(t, w.export(ds, ExportOptions{}), w.export(again, ExportOptions{}))
}

func TestRelinkTellsFilesOfOneNameApart(t *testing.T) {
	for _, paths := range [][]string{{"a", "b"}, {"b/part.txt", "a/part.txt"}} {
		w := newWorkspace(t)
		want := w.all(w.load(Options{InPlace: true}, w.write("old/a/part.txt", "one\n"), w.write("old/b/part.txt", "two\n")))
		moved := filepath.Join(w.dir, "new")
		w.write("new/a/part.txt", "one\n")
		w.write("new/b/part.txt", "two\n")
		require.NoError(t, w.store.Relink(t.Context(), "1", filepath.Join(moved, paths[0]), filepath.Join(moved, paths[1])))
		ds, err := w.store.Dataset("1")
		require.NoError(t, err)
		require.Equal(t, want, w.all(ds))
		first, err := os.ReadFile(ds.Files()[0])
		require.NoError(t, err)
		require.Equal(t, "one\n", string(first))
	}
}
