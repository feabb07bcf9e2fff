//go:build !linux

package blocks

import "os"

func writeBehind(*os.File) (stop func()) { return func() {} }
