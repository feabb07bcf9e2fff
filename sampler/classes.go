package sampler

import (
	"fmt"
	"math"

	"github.com/samplestore/samplestore/internal/errs"
)

// maxTabled bounds the rows of the orders that keep a table of them.
const maxTabled = math.MaxUint32

func checkTabled(o Order, rows int) error {
	if rows > maxTabled {
		return errs.Invalidf("%s takes at most %d rows, and the data has %d; use a subset", o.kind(), maxTabled, rows)
	}
	return nil
}

// classLists holds the rows of each class that has any. Rows without a label are in none.
type classLists struct {
	labels []string
	absent []string // the data's labels that no row has
	starts []uint32 // class c has places starts[c] to starts[c+1] of rows
	rows   []uint32 // by class, then ascending
}

func readClassLists(o Order, data Data) (*classLists, error) {
	if err := checkTabled(o, data.Len()); err != nil {
		return nil, err
	}
	labels, err := data.Classes()
	if err != nil {
		return nil, err
	}
	noLabels := errs.Invalidf("%s needs labels, and no row has one; import the data with labels, or use another order", o.kind())
	if len(labels) == 0 {
		return nil, noLabels
	}
	next := make([]uint32, len(labels)) // first the size of each class, then its next free place
	err = eachClasses(data, func(first int, ids []int32) error {
		for i, id := range ids {
			if int(id) >= len(labels) {
				return fmt.Errorf("row %d has class %d, and the data has %d classes", first+i, id, len(labels))
			}
			if id >= 0 {
				next[id]++
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	lists := &classLists{labels: make([]string, 0, len(labels)), starts: make([]uint32, 1, len(labels)+1)}
	var total uint32
	for id, size := range next {
		if size == 0 {
			lists.absent = append(lists.absent, labels[id])
		}
	}
	order, err := classOrder(data, len(labels))
	if err != nil {
		return nil, err
	}
	for _, id := range order {
		size := next[id]
		if size == 0 {
			continue
		}
		next[id], total = total, total+size
		lists.labels, lists.starts = append(lists.labels, labels[id]), append(lists.starts, total)
	}
	if total == 0 {
		return nil, noLabels
	}
	rows := make([]uint32, total)
	lists.rows = rows
	return lists, eachClasses(data, func(first int, ids []int32) error {
		for i, id := range ids {
			if id >= 0 {
				rows[next[id]] = uint32(first + i)
				next[id]++
			}
		}
		return nil
	})
}

// classOrder returns the ids of data, which has this many classes, in the sequence that orders count them in.
func classOrder(data Data, classes int) ([]int32, error) {
	if renumbered, ok := data.(Renumbered); ok {
		order, err := renumbered.ClassOrder()
		if order != nil || err != nil {
			return order, err
		}
	}
	order := make([]int32, classes)
	for id := range order {
		order[id] = int32(id)
	}
	return order, nil
}

// eachClasses shows visit the class ids of all the rows, a page at a time.
func eachClasses(data Data, visit func(first int, ids []int32) error) error {
	page := make([]int32, min(data.Len(), 1<<16))
	for first := 0; first < data.Len(); first += len(page) {
		ids := page[:min(len(page), data.Len()-first)]
		if err := data.ReadClasses(ids, first); err != nil {
			return err
		}
		if err := visit(first, ids); err != nil {
			return err
		}
	}
	return nil
}

func (l *classLists) len() int { return len(l.labels) }

// span returns the places of a class.
func (l *classLists) span(class int) (first, size int) {
	return int(l.starts[class]), int(l.starts[class+1] - l.starts[class])
}

// gather sets dst to the rows at places.
func (l *classLists) gather(dst, places []int) {
	rows := l.rows
	for i, place := range places {
		dst[i] = int(rows[place])
	}
}
