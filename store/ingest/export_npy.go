package ingest

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/samplestore/samplestore/store"
)

func (e *exporter) writeNPY() error {
	t, shape := dtypeNamed(e.schema.DType), e.schema.Shape
	if e.schema.Format != layoutTensor || t.Size == 0 {
		return invalidf(".npy holds numbers, and the dataset holds %s; export it as jsonl or tar", describe(e.schema))
	}
	if slices.Equal(shape, []int{anyLength}) {
		length := anyLength
		err := e.survey(func(seq store.Sequence) error {
			if n := len(seq.Data) / t.Size; length == anyLength {
				length = n
			} else if n != length {
				return invalidf("the rows of a .npy array have one length, and key %s has %d values where those before it have %d; "+
					"export the dataset as jsonl or tar", quote(seq.Key), n, length)
			}
			return nil
		})
		if err != nil {
			return err
		}
		shape = []int{max(length, 0)}
	}
	if _, err := e.out.Write(appendNPYHeader(nil, t, append([]int{e.dataset.Len()}, shape...))); err != nil {
		return err
	}
	rowSize, _ := byteSize(t.Size, shape)
	return e.eachRow(func(batch *store.Batch, i int) error {
		if len(batch.Data(i)) != rowSize {
			return fmt.Errorf("key %s: %w", quote(batch.Key(i)), errNotOf(e.schema))
		}
		_, err := e.out.Write(batch.Data(i))
		return err
	})
}

func (e *exporter) writeStrings(text func(store.Sequence) string) error {
	integers, longest := true, 1
	err := e.survey(func(seq store.Sequence) error {
		if integers {
			n, err := strconv.ParseInt(text(seq), 10, 64)
			integers = err == nil && strconv.FormatInt(n, 10) == text(seq)
		}
		longest = max(longest, utf8.RuneCountInString(text(seq)))
		return nil
	})
	if err != nil {
		return err
	}
	t := dtype{Kind: 'U', Size: 4 * longest}
	if integers {
		t = dtypeNamed("int64")
	}
	_, _ = e.out.Write(appendNPYHeader(nil, t, []int{e.dataset.Len()})) // the writer keeps its error
	value := make([]byte, t.Size)
	err = e.each(func(seq store.Sequence) (err error) {
		clear(value)
		if integers {
			value, err = t.appendParsed(value[:0], []byte(text(seq)))
		} else {
			for i, char := range []rune(text(seq)) {
				binary.LittleEndian.PutUint32(value[4*i:], uint32(char))
			}
		}
		_, failed := e.out.Write(value)
		return cmp.Or(err, failed)
	})
	if err != nil {
		return err
	}
	return e.out.Flush()
}
