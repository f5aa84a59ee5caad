package launcher

func widenPipe(uintptr) {}
