package main

import "github.com/spf13/cobra"

type getFlags struct {
	at  string
	raw bool
}

func (a *app) getCommand() *cobra.Command {
	var flags getFlags
	cmd := &cobra.Command{
		Use:   "get STORE NAME KEY...",
		Short: "Print records by key, or samples by slot",
		Long: `Print a line for each KEY: a key of a dataset, an index of an array or a slot of
a reservoir. If one is missing, nothing is printed.`,
		Example: `  storectl get data.db train 0 17
  storectl get data.db images cat-0042 --raw > cat.jpg
  storectl get run.db replay 5 --at 12`,
		RunE: func(_ *cobra.Command, args []string) error {
			return readObject(args[0], args[1], flags.at, func(o object) error {
				if get := o.can().get; get != nil {
					return get(a, o, args[2:], flags)
				}
				return o.cannot("get")
			})
		},
	}
	atFlag(cmd, &flags.at)
	cmd.Flags().BoolVar(&flags.raw, "raw", false, "write the stored bytes, with nothing between records")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if flags.raw && a.json {
			return usagef("give --raw or --json, not both")
		}
		return nil
	}
	return cmd
}
