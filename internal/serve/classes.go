package serve

import (
	"fmt"

	"github.com/samplestore/samplestore/store"
)

type ticketArgs struct {
	Ticket store.ClassTicket `json:"ticket"`
}

type classesResult struct {
	ticketArgs
	Classes []string `json:"classes"`
}

func classes(c *conn, source store.Source, _ none) (any, error) {
	labels, err := source.Classes()
	if err != nil {
		return nil, err
	}
	ticket, err := c.handles.classes.Watch(source)
	return classesResult{ticketArgs{ticket}, labels}, err
}

func useClassIDs(c *conn, args ticketArgs) (any, error) {
	if err := c.handles.classes.Use(args.Ticket); err != nil {
		return nil, fmt.Errorf("%w, whose class_ids were read too; give both the same classes, "+
			"as in store.dataset(name, classes=train.classes) or with classes= at import, or read batch.labels", err)
	}
	return nil, nil
}
