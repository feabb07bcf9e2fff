package dataset

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

const classesPerPage = 4096

func (m *Manifest) loadClassNames(file *blocks.File) ([]string, error) {
	names, err := readNames(file, slices.Grow([]string(nil), m.Classes), m.ClassNames...)
	if err == nil && len(names) != m.Classes {
		return nil, errs.Corruptf("it has %d names for %d classes", len(names), m.Classes)
	}
	return slices.Clip(names), err
}

// readNames appends those of some pages.
func readNames(file *blocks.File, names []string, pages ...blocks.Ref) (_ []string, err error) {
	var block []byte
	for _, ref := range pages {
		if block, err = file.Read(block, ref); err != nil {
			return nil, err
		}
		if names, err = appendNames(names, block[ondisk.HeaderSize:]); err != nil {
			return nil, fmt.Errorf("class names: %w: %w", err, errs.ErrCorrupt)
		}
	}
	return names, nil
}

// appendNames decodes a list of strings, which then share one allocation.
func appendNames(names []string, page []byte) ([]string, error) {
	text, r := string(page), bytes.NewReader(page)
	decoder := msgpack.NewDecoder(r)
	count, err := decoder.DecodeArrayLen()
	if err != nil {
		return nil, err
	}
	for range count {
		size, err := decoder.DecodeBytesLen()
		if err != nil {
			return nil, err
		}
		if size < 0 || size > r.Len() {
			return nil, io.ErrUnexpectedEOF
		}
		names = append(names, text[len(text)-r.Len():][:size])
		_, _ = r.Seek(int64(size), io.SeekCurrent) // it is within the page
	}
	return names, nil
}

// A classTable gives a writer's labels their stored ids, in order of first appearance.
type classTable struct {
	pages blocks.Refs // that hold the names, once they are stored
	names []string
	ids   map[string]int32
}

// classTableOf returns the table from which an append to d goes on. It is the caller's alone.
func (l *Library) classTableOf(d *Dataset) (*classTable, error) {
	if spare := l.spareClasses.Load(); spare != nil && slices.Equal(spare.pages, d.m.ClassNames) && l.spareClasses.CompareAndSwap(spare, nil) {
		return spare, nil
	}
	names, err := d.classNames()
	return &classTable{names: names, ids: idsOf(names)}, err
}

// idOf returns the class of a label, which it adds if it is new, or -1 for "".
func (t *classTable) idOf(label string) int {
	if label == "" {
		return -1
	}
	id, ok := t.ids[label]
	if !ok {
		id, label = int32(len(t.names)), strings.Clone(label)
		t.ids[label] = id
		t.names = append(t.names, label)
	}
	return int(id)
}

// finish stages the pages that have new names.
func (t *classTable) finish(stage *blocks.Stage, m *Manifest) error {
	if m.Classes < len(t.names) {
		full := m.Classes / classesPerPage
		m.Classes, m.ClassNames = len(t.names), m.ClassNames[:full:full]
		for page := range slices.Chunk(t.names[full*classesPerPage:], classesPerPage) {
			payload, err := msgpack.Marshal(page)
			if err != nil {
				return err
			}
			ref, err := stage.PutPayload(ondisk.KindIndex, payload)
			if err != nil {
				return err
			}
			m.ClassNames = append(m.ClassNames, ref)
		}
	}
	t.pages = slices.Clone(m.ClassNames)
	return nil
}
