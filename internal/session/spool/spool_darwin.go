package spool

import "os"

func watch(*os.File, chan<- struct{}) *os.File { return nil }

func widen(uintptr) {}

func free(*os.File, int64) {}
