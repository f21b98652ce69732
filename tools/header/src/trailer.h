#undef errno
#define errno (*gort_errno_location())

/* Saves the call once the function has run. It reads the object's type tag and its flag, so both are in the ABI. */
#define GORT_ONCE_TAG_ 0x636e4f67
#define GORT_ONCE_FLAG_OFFSET_ 16
static __inline__ int gort_once_has_run_(const gort_once *once) {
    return once && __atomic_load_n((const uint32_t *)(const void *)once, __ATOMIC_RELAXED) == GORT_ONCE_TAG_ &&
           __atomic_load_n((const unsigned char *)once + GORT_ONCE_FLAG_OFFSET_, __ATOMIC_ACQUIRE);
}
static __inline__ int gort_once_do_(gort_once *once, gort_fn fn, void *arg) {
    return __builtin_expect(fn && gort_once_has_run_(once), 1) ? GORT_OK : gort_once_do(once, fn, arg);
}
#define gort_once_do(...) gort_once_do_(__VA_ARGS__)

/* Saves the call while nobody waits. The type tag and the meaning of 1 and 0 in this word are in the ABI. */
#define GORT_MUTEX_TAG_ 0x74754d67
#define GORT_MUTEX_WORD_INDEX_ 4
static __inline__ int gort_mutex_release_(gort_mutex *mutex) {
    uint32_t *words = (uint32_t *)(void *)mutex, locked = 1;
    return mutex && __atomic_load_n(words, __ATOMIC_RELAXED) == GORT_MUTEX_TAG_ &&
           __atomic_load_n(words + GORT_MUTEX_WORD_INDEX_, __ATOMIC_RELAXED) == locked &&
           __atomic_compare_exchange_n(words + GORT_MUTEX_WORD_INDEX_, &locked, 0, 0, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
}
static __inline__ int gort_mutex_unlock_(gort_mutex *mutex) {
    return __builtin_expect(gort_mutex_release_(mutex), 1) ? GORT_OK : gort_mutex_unlock(mutex);
}
#define gort_mutex_unlock(...) gort_mutex_unlock_(__VA_ARGS__)

#ifdef __cplusplus
extern "C" {
/* Both are weak, so that a file links without a C++ runtime, and without gort if it loads that itself. */
void *gort_weak_get_globals(void) __asm__("__cxa_get_globals") __attribute__((weak));
int gort_adopt_cxx_runtime(void *(*get_globals)(void)) __attribute__((weak));
static int (*volatile const gort_weak_adopt)(void *(*)(void)) = gort_adopt_cxx_runtime;
static const int gort_cxx_adopted __attribute__((unused)) = gort_weak_adopt && gort_weak_adopt(gort_weak_get_globals);
}
#endif

#endif /* GORT_H */
