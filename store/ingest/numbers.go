package ingest

import (
	"context"
	"io"
)

// ReadNumbers returns the numbers of any file that ImportArray takes, a missing one as NaN, and the notes of that import.
func ReadNumbers(ctx context.Context, path, column string, stdin io.Reader) (numbers []float64, notes []string, err error) {
	var list numberList
	result, err := (&arraySink{binned: &list}).read(ctx, path, &ArrayOptions{Column: column, Stdin: stdin})
	if err != nil {
		return nil, nil, err
	}
	return list, result.Notes, nil
}

type numberList []float64

func (l *numberList) Append(values ...float64) error {
	*l = append(*l, values...)
	return nil
}
