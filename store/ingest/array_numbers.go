package ingest

import (
	"cmp"
	"context"
)

// ReadNumbers returns the numbers of any file that ImportArray takes, and stores nothing. A missing
// value is NaN. The notes tell of rows that were left out. options may be nil.
func ReadNumbers(ctx context.Context, path string, options *Options) (numbers []float64, notes []string, err error) {
	o := ArrayOptions{Input: *cmp.Or(options, &Options{})}
	if err := o.check(); err != nil {
		return nil, nil, err
	}
	var list numberList
	s := &arraySink{column: o.Input.Data, noHeader: o.Input.NoHeader, binned: &list}
	r := &reader{ctx: ctx, opts: &o.Input, sink: s, rawJSON: true}
	if err := r.readAll([]string{path}); err != nil {
		return nil, nil, err
	}
	err = s.finish(r)
	return list, r.notes, err
}

type numberList []float64

func (l *numberList) Append(values ...float64) error {
	*l = append(*l, values...)
	return nil
}
