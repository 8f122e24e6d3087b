// OPAQUE(value) is `value`, of which the optimiser knows nothing. Drivers pass
// their inputs through it, or LTO would specialise the library for them.
#ifdef __cplusplus
template <typename T> static T OPAQUE(T value) {
  T volatile copy = value;
  return copy;
}
#else
#define OPAQUE(value)                                                          \
  ({                                                                           \
    __auto_type volatile copy = (value);                                       \
    copy;                                                                      \
  })
#endif
