package spool

import "os"

func watch(*os.File, chan<- struct{}) (stop func()) { return nil }

func widen(uintptr) {}

func free(*os.File, int64) {}
