package main

import (
	"archive/tar"
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/samplestore/samplestore/store"
)

// shellInputs lists the rows of the wide-storectl suite. No two records of an input
// are equal, since a store keeps equal blocks once.
func shellInputs() []shellInput {
	const few, many, large = 10, 2_000_000, 16 << 20
	long := strings.Repeat("abc defg", large/8-1)
	plain := []shellJob{importJob("")}
	export := passJob("export", "export new.db d")
	return []shellInput{
		{"100 M lines of 8 B", 100_000_000, 1, textFile("a.txt", "", "%08d\n"), []shellJob{
			importJob(""), lookupJob("get", "get new.db d 7"), lookupJob("sample one batch", "sample new.db d --batch 256 --steps 1"),
			passJob("stat", "stat new.db d"), passJob("verify", "verify new.db"),
		}},
		{"2 M lines of 8 B", many, 0, textFile("a.txt", "", "%08d\n"), []shellJob{
			importJob(""), export, passJob("sample an epoch", "sample new.db d --batch 256"),
			{name: "array import", lines: []string{"array import new.db a FILES"}, fresh: true, baseline: syncedCopy},
			{name: "reservoir add", lines: []string{"reservoir add new.db r FILES --capacity 100000"}, fresh: true, baseline: countLines},
		}},
		{"2 M JSON records of 8 B", many, 0, textFile("a.jsonl", "", `{"a":"%08d"}`+"\n"), plain},
		{"2 M CSV rows of 8 B", many, 0, textFile("a.csv", "a,b\n", "%08d,x\n"), []shellJob{importJob(""), export}},
		{"2 M CTF lines of 8 B", many, 0, textFile("a.ctf", "", "|a %08d\n"), plain},
		{"2 M .npy rows of 8 B", many, 0, npyRows(8), plain},
		{"2 M Parquet rows of 8 B", many, 0, parquetRows, plain},
		{"100,000 tar samples of 8 B", 100_000, 0, tarSamples(""), plain},

		{"10 lines of 16 MiB", few, 0, textFile("a.txt", "", long+"%08d\n"), []shellJob{importJob(""), export}},
		{"10 JSON records of 16 MiB", few, 1, textFile("a.jsonl", "", `{"a":"`+long+`%08d"}`+"\n"), plain},
		{"10 CSV rows of 16 MiB", few, 1, textFile("a.csv", "a,b\n", "%08d,"+long+"\n"), plain},
		{"10 CTF lines of 16 MiB", few, 1, textFile("a.ctf", "", "|a "+strings.Repeat("123 ", large/4)+"%08d\n"), plain},
		{"10 .npy rows of 16 MiB", few, 1, npyRows(large), plain},
		{"10 Arrow rows of 16 MiB", few, 1, arrowRows(long), plain},
		{"10 tar samples of 16 MiB", few, 1, tarSamples(long), plain},

		{"20,000 keys of 4 KB", 20_000, 0, textFile("a.jsonl", "", `{"k":"`+long[:4000]+`%08d"}`+"\n"), []shellJob{importJob("--key k")}},
		{"1 M classes", 1_000_000, 0, textFile("a.csv", "label,n\n", "class%08d,1\n"), []shellJob{
			importJob("--label label"), passJob("stat", "stat new.db d"), passJob("sample P-K", "sample new.db d --p 8 --k 1 --steps 1"),
		}},
		{"200 rows of 20,000 CSV columns", 20_000, 0, wideTables, plain},
		{"5,000 CSV files", 5000, 0, smallTables, plain},
		{"1,000 processes", 1000, 1, smallTables, []shellJob{
			{name: "import --append", lines: []string{"import new.db d FILE --append"}, fresh: true, perFile: true, baseline: libraryAppends},
		}},
		{"1,000 datasets", 1000, 0, storeOf(addDataset), []shellJob{
			{name: "ls", lines: []string{"ls a.db"}, baseline: startUp}, lookupJob("get", "get a.db d0 0"),
		}},
		{"10,000 checkpoints", 10_000, 0, storeOf(addCheckpoint), []shellJob{
			{name: "checkpoints", lines: []string{"checkpoints a.db"}, baseline: startUp},
			lookupJob("diff", "diff a.db 1"), lookupJob("rollback", "rollback a.db 1"),
		}},
	}
}

// write adds an input file.
func (sh *shell) write(name string, fill func(out *bufio.Writer) error) error {
	f, err := os.Create(sh.path(name))
	if err != nil {
		return err
	}
	sh.files = append(sh.files, name)
	out := bufio.NewWriterSize(f, 64<<10)
	if err = errors.Join(fill(out), out.Flush()); err == nil && len(sh.files) == 1 {
		err = f.Sync() // so that it is not written back during a timing
	}
	return errors.Join(err, f.Close())
}

// textFile has a line for each number. It spells the %08d in line by hand, which is faster.
func textFile(name, header, line string) func(*shell) error {
	before, after, _ := strings.Cut(line, "%08d")
	return func(sh *shell) error {
		return sh.write(name, func(out *bufio.Writer) error {
			_, _ = out.WriteString(header) // Flush reports a failure
			var digits []byte
			for i := range sh.size {
				digits = strconv.AppendInt(digits[:0], int64(1e8+i), 10)
				_, _ = out.WriteString(before)
				_, _ = out.Write(digits[1:])
				_, _ = out.WriteString(after)
			}
			return nil
		})
	}
}

func npyRows(rowSize int) func(*shell) error {
	return func(sh *shell) error {
		return sh.write("a.npy", func(out *bufio.Writer) error {
			_, _ = out.WriteString(npyHeader("<i8", fmt.Sprintf("(%d, %d)", sh.size, rowSize/8)))
			row := make([]byte, rowSize)
			for i := range sh.size {
				binary.LittleEndian.PutUint64(row, uint64(i))
				_, _ = out.Write(row)
			}
			return nil
		})
	}
}

func tarSamples(prefix string) func(*shell) error {
	return func(sh *shell) error {
		return sh.write("a.tar", func(out *bufio.Writer) error {
			archive := tar.NewWriter(out)
			for i := range sh.size {
				_ = archive.WriteHeader(&tar.Header{Name: fmt.Sprintf("%08d.txt", i), Size: int64(len(prefix) + 8)}) // Close reports a failure
				_, _ = fmt.Fprintf(archive, "%s%08d", prefix, i)
			}
			return archive.Close()
		})
	}
}

func parquetRows(sh *shell) error {
	return sh.write("a.parquet", func(out *bufio.Writer) error {
		root, err := schema.NewGroupNode("schema", parquet.Repetitions.Required, schema.FieldList{schema.NewInt64Node("a", parquet.Repetitions.Required, -1)}, -1)
		if err != nil {
			return err
		}
		w := file.NewParquetWriter(out, root)
		group, err := w.AppendRowGroupChecked()
		if err != nil {
			return err
		}
		column, err := group.NextColumn()
		if err != nil {
			return err
		}
		values := make([]int64, sh.size)
		for i := range values {
			values[i] = int64(i)
		}
		_, err = column.(*file.Int64ColumnChunkWriter).WriteBatch(values, nil, nil)
		return errors.Join(err, w.Close())
	})
}

// arrowRows writes a column of strings, a batch for each row.
func arrowRows(prefix string) func(*shell) error {
	columns := arrow.NewSchema([]arrow.Field{{Name: "a", Type: arrow.BinaryTypes.String}}, nil)
	return func(sh *shell) error {
		return sh.write("a.arrow", func(out *bufio.Writer) (err error) {
			w, rows := ipc.NewWriter(out, ipc.WithSchema(columns)), array.NewRecordBuilder(memory.DefaultAllocator, columns)
			for i := 0; i < sh.size && err == nil; i++ {
				rows.Field(0).(*array.StringBuilder).Append(fmt.Sprintf("%s%08d", prefix, i))
				err = w.Write(rows.NewRecordBatch())
			}
			return errors.Join(err, w.Close())
		})
	}
}

// wideTables writes two files, whose columns are in opposite orders.
func wideTables(sh *shell) (err error) {
	for part := range 2 {
		err = errors.Join(err, sh.write(fmt.Sprintf("%d.csv", part), func(out *bufio.Writer) error {
			cells := make([]string, sh.size)
			for row := range 101 {
				for i := range cells {
					if cells[i] = strconv.Itoa(row + i); row == 0 {
						cells[i] = "c" + strconv.Itoa([]int{i, sh.size - 1 - i}[part])
					}
				}
				_, _ = out.WriteString(strings.Join(cells, ",") + "\n")
			}
			return nil
		}))
	}
	return err
}

func smallTables(sh *shell) (err error) {
	for part := 0; part < sh.size && err == nil; part++ {
		err = sh.write(fmt.Sprintf("%d.csv", part), func(out *bufio.Writer) error {
			_, _ = out.WriteString("name,n\n")
			for row := range 100 {
				_, _ = fmt.Fprintf(out, "file%d,%d\n", part, row)
			}
			return nil
		})
	}
	return err
}

func storeOf(add func(st *store.Store, i int) error) func(*shell) error {
	return func(sh *shell) error {
		st, err := store.Open(sh.path("a.db"), &store.Options{Keep: -1})
		if err != nil {
			return err
		}
		for i := 0; i < sh.size && err == nil; i++ {
			err = add(st, i)
		}
		return errors.Join(err, st.Close())
	}
}

func addDataset(st *store.Store, i int) error {
	w, err := st.CreateDataset("d"+strconv.Itoa(i), nil)
	if err != nil {
		return err
	}
	return errors.Join(w.Append(store.Sequence{Data: []byte(strconv.Itoa(i))}), w.Commit())
}

func addCheckpoint(st *store.Store, i int) error {
	_, err := st.Checkpoint(store.CheckpointOptions{Step: i, Blobs: map[string]io.Reader{"model": strings.NewReader(strconv.Itoa(i))}})
	return err
}
