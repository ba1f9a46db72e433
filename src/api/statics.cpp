// The library's static objects are never destroyed: a host may call it from its own exit handlers and destructors, or
// exit while another thread is inside it. The linker's --wrap sends their registration here.

extern "C" int __wrap___cxa_atexit(void (*)(void*), void*, void*) { return 0; }
