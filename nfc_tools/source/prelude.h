// Stands in for the CUDA toolkit and the C library when nfc parses a file as plain C++.
//
// Only types, variables and macros are needed: clang keeps a call to an undeclared function.
// Names that are missing here are declared by stubs.py, from the way that a file uses them.

#define __CUDACC__ 1
#define __NVCC__ 1
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 8
#define CUDA_VERSION 12080
#define CUDART_VERSION 12080
#define __linux__ 1

#define __global__ __attribute__((annotate("kernel")))
#define __device__ __attribute__((annotate("device")))
#define __shared__ __attribute__((annotate("shared")))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __forceinline__ inline
#define __host__
#define __constant__
#define __managed__
#define __noinline__
#define __grid_constant__
#define __NFC_BOUNDS(threads, ...) __attribute__((annotate("threads " #threads)))
#define __launch_bounds__(...) __NFC_BOUNDS(__VA_ARGS__)
#define __cluster_dims__(...)
#define __maxnreg__(...)
#define thread_local
#define CUDART_CB

#define NULL nullptr
#define assert(...) assert((__VA_ARGS__))
#define offsetof(type, member) __builtin_offsetof(type, member)
#define va_arg(list, type) ((type)va_arg(list))
#define PRId64 "ld"
#define PRIi64 "li"
#define PRIu64 "lu"
#define PRId32 "d"
#define PRIu32 "u"
#define PRIx64 "lx"
#define CHAR_BIT 8
#define INT8_MAX 127
#define UINT8_MAX 255
#define INT16_MAX 32767
#define SHRT_MAX 32767
#define UINT16_MAX 65535
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define INT32_MAX INT_MAX
#define UINT_MAX 4294967295u
#define UINT32_MAX UINT_MAX
#define INT64_MAX 9223372036854775807L
#define UINTPTR_MAX 18446744073709551615UL
#define SIZE_MAX UINTPTR_MAX
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define FLT_EPSILON __FLT_EPSILON__
#define DBL_MAX __DBL_MAX__
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define M_PI 3.14159265358979323846
#define UINT16_C(value) value
#define UINT32_C(value) value##u
#define INT64_C(value) value##L
#define UINT64_C(value) value##UL
#define RAND_MAX INT_MAX
#define CLOCKS_PER_SEC 1000000L
#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t, ssize_t, ptrdiff_t, intptr_t, clock_t, time_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t, ushort;
typedef unsigned uint32_t, uint;
typedef unsigned long uint64_t, size_t, uintptr_t;
typedef __builtin_va_list va_list;
typedef struct _IO_FILE FILE;
extern FILE *stdin, *stdout, *stderr;

namespace std {
template <class T> struct initializer_list {
  const T *first, *last;
  const T* begin() const;
  const T* end() const;
};
}

// A value of a type that nfc has no header for. It converts to and from anything.
struct __nfc_any {
  __nfc_any() = default;
  template <class... A> constexpr __nfc_any(const A&...) {}
  template <class T> operator T() const;
  template <class... A> __nfc_any& operator()(const A&...) const;
  template <class T> __nfc_any& operator[](const T&) const;
  __nfc_any* operator->() const;
  __nfc_any& operator*() const;
  __nfc_any operator-() const;
  __nfc_any* begin() const;
  __nfc_any* end() const;
#define __NFC_OPERATOR(op) \
  template <class A, class B> friend __nfc_any operator op(const A&, const B&);
  __NFC_OPERATOR(+) __NFC_OPERATOR(-) __NFC_OPERATOR(*) __NFC_OPERATOR(/) __NFC_OPERATOR(%)
  __NFC_OPERATOR(+=) __NFC_OPERATOR(-=) __NFC_OPERATOR(*=) __NFC_OPERATOR(/=) __NFC_OPERATOR(<<)
  __NFC_OPERATOR(<) __NFC_OPERATOR(>) __NFC_OPERATOR(<=) __NFC_OPERATOR(>=) __NFC_OPERATOR(>>)
  __NFC_OPERATOR(&) __NFC_OPERATOR(|)
  template <class A, class B> friend bool operator==(const A&, const B&);
  template <class A, class B> friend bool operator!=(const A&, const B&);
};
#define __NFC_TYPE(name, ...) \
  struct name : __nfc_any { using __nfc_any::__nfc_any; __VA_ARGS__ }

#define __NFC_VECTORS(name, T)                           \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };     \
  struct name##3 { T x, y, z; };                         \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };
__NFC_VECTORS(char, signed char) __NFC_VECTORS(uchar, unsigned char)
__NFC_VECTORS(short, short) __NFC_VECTORS(ushort, unsigned short)
__NFC_VECTORS(int, int) __NFC_VECTORS(uint, unsigned)
__NFC_VECTORS(longlong, long long) __NFC_VECTORS(ulonglong, unsigned long long)
__NFC_VECTORS(float, float) __NFC_VECTORS(double, double)

typedef __NFC_TYPE(__half, unsigned short __bits;) half;
typedef __NFC_TYPE(__nv_bfloat16, unsigned short __bits;) nv_bfloat16;
// A first member with the same empty base as its struct would be moved up, and double the size.
typedef __NFC_TYPE(__half2, alignas(4) __fp16 x; __half y;) half2;
typedef __NFC_TYPE(__nv_bfloat162, alignas(4) __fp16 x; __nv_bfloat16 y;) nv_bfloat162;

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
extern const uint3 threadIdx, blockIdx;
extern const dim3 blockDim, gridDim;
constexpr int warpSize = 32;

typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
#define cudaStreamDefault 0
#define cudaStreamLegacy 0
typedef enum cudaError {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorMisalignedAddress = 716,
  cudaErrorNotSupported = 801
} cudaError_t;
enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault
};
__NFC_TYPE(cudaDeviceProp);

// What parser.py puts in the place of `auto` in a condition, and of a lambda's captures.
#define $any __nfc_any
#define $c [&]<class = void>
#define $n []<class = void>

// Framework macros that shape the code around them. A project's own definition replaces these.
#define __NFC_JOIN(a, b) a##b
#define __NFC_UNIQUE(n) __NFC_JOIN(__nfc_block_, n)
#define __NFC_BLOCK(parameter) void __NFC_UNIQUE(__COUNTER__)(__nfc_any parameter)
#define PYBIND11_MODULE(name, m, ...) __NFC_BLOCK(m)
#define TORCH_LIBRARY(name, m) __NFC_BLOCK(m)
#define TORCH_LIBRARY_FRAGMENT(name, m) __NFC_BLOCK(m)
#define TORCH_LIBRARY_IMPL(name, key, m) __NFC_BLOCK(m)
// clang drops a whole loop whose range it cannot check.
struct __nfc_indices { long* begin(); long* end(); };
#define c10$$irange(...) __nfc_indices()
#define __NFC_GRID_LOOP(i, n, T) \
  for (T i = (T)blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += (T)blockDim.x * gridDim.x)
