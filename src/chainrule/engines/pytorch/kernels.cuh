// The loops of the fused kernels. Each takes the formula to apply as a lambda, `epilogue`.
//
// The generator defines, before this file: the type `real`; THREAD_COUNT, the size of a thread
// block; and TILE_ROWS, the number of examples that a thread block of a row kernel owns.
// Every sum has a fixed order, so results are bit-identical from run to run.

constexpr int WARP_SIZE = 32;
constexpr int WARP_COUNT = THREAD_COUNT / WARP_SIZE;
constexpr int MAX_VECTOR_SIZE = 16 / sizeof(real);
constexpr unsigned ALL_LANES = ~0u;

// The only parameter of every kernel.
template <int POINTER_COUNT> struct Arguments {
    long long row_count;
    long long first_row;  // of the block, in the staging buffers
    const double* settings;
    double* totals;
    real* pointers[POINTER_COUNT];
};

template <int SIZE> struct alignas(SIZE * sizeof(real)) Vector { real values[SIZE]; };

template <int SIZE> __device__ Vector<SIZE> load_vector(const real* address) {
    return *(const Vector<SIZE>*)address;
}

// Returns the vector size that keeps every row of a matrix with `width` columns aligned.
__device__ constexpr int get_vector_size(int width) {
    return width % MAX_VECTOR_SIZE ? 1 : MAX_VECTOR_SIZE;
}

__device__ constexpr int min_int(int x, int y) { return x < y ? x : y; }

// Unlike fmax and fmin, these propagate NaN.
__device__ inline real maximum(real x, real y) { return x < y || y != y ? y : x; }
__device__ inline real minimum(real x, real y) { return x > y || y != y ? y : x; }

template <int EXPONENT> __device__ real integer_power(real base) {
    real power = 1;
    for (int rest = EXPONENT < 0 ? -EXPONENT : EXPONENT; rest; rest /= 2) {
        if (rest % 2) power *= base;
        base *= base;
    }
    return EXPONENT < 0 ? 1 / power : power;
}

// Threads split the summed axis of a matmul into slices, and exchange their partial sums here.
__shared__ Vector<MAX_VECTOR_SIZE> partial_sum_vectors[4 * THREAD_COUNT + WARP_SIZE];
#define PARTIAL_SUMS ((real*)partial_sum_vectors)

template <int SLICE_COUNT, int SLICE_STRIDE> __device__ real sum_slices(int index) {
    real sum = 0;
#pragma unroll
    for (int slice = 0; slice < SLICE_COUNT; slice++)
        sum += PARTIAL_SUMS[slice * SLICE_STRIDE + index];
    return sum;
}

template <class T> __device__ T sum_warp(T value) {
    for (int distance = WARP_SIZE / 2; distance; distance /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

// Each warp has its own totals. The addition is atomic only because that does not stall the warp.
template <int TERM_COUNT> __device__ void add_to_total(double* totals, int term, real value) {
    const double sum = sum_warp(double(value));
    const int warp = blockIdx.x * WARP_COUNT + threadIdx.x / WARP_SIZE;
    if (threadIdx.x % WARP_SIZE == 0) atomicAdd(totals + warp * TERM_COUNT + term, sum);
}

// ---- Loops over rows. A thread block takes its TILE_ROWS examples through every layer. ----

// Calls epilogue(row, column, value) for each element of left @ weights, of shapes (rows, K) and
// (K, N). If TRANSPOSED, the weights are stored as (N, K).
template <int K, int N, bool TRANSPOSED, class Epilogue>
__device__ void matmul(const real* left, const real* weights, int row_count, Epilogue epilogue) {
    constexpr int VK = get_vector_size(K);
    constexpr int VN = get_vector_size(N);
    constexpr int K_VECTORS = K / VK;
    constexpr int COLUMN_THREADS =
        min_int(N / VN, TRANSPOSED ? THREAD_COUNT / min_int(K_VECTORS, 8) : THREAD_COUNT);
    constexpr int SLICE_COUNT =
        min_int(min_int(THREAD_COUNT / COLUMN_THREADS, K_VECTORS), WARP_SIZE);
    constexpr int TILE_WIDTH = COLUMN_THREADS * VN;
    constexpr int SLICE_STRIDE = TILE_ROWS * TILE_WIDTH + VN;  // padded against bank conflicts
    const int thread = threadIdx.x;
    const int first_row = blockIdx.x * TILE_ROWS;
    // Adjacent threads read adjacent weights.
    const int slice = TRANSPOSED ? thread % SLICE_COUNT : thread / COLUMN_THREADS;
    const int tile_column = (TRANSPOSED ? thread / SLICE_COUNT : thread % COLUMN_THREADS) * VN;

    for (int first_column = 0; first_column < N; first_column += TILE_WIDTH) {
        const int column = first_column + tile_column;
        if (thread < COLUMN_THREADS * SLICE_COUNT && column < N) {
            Vector<VN> sums[TILE_ROWS] = {};
            auto accumulate = [&](int k) {
                Vector<VN> weight_rows[VK];
                Vector<VK> weight_columns[VN];
                if (TRANSPOSED) {
                    for (int n = 0; n < VN; n++)
                        weight_columns[n] = load_vector<VK>(weights + (column + n) * K + k);
                } else {
                    for (int d = 0; d < VK; d++)
                        weight_rows[d] = load_vector<VN>(weights + (k + d) * N + column);
                }
                for (int r = 0; r < TILE_ROWS; r++) {
                    const int row = min_int(first_row + r, row_count - 1);
                    const Vector<VK> inputs = load_vector<VK>(left + row * K + k);
                    for (int d = 0; d < VK; d++)
                        for (int n = 0; n < VN; n++) {
                            const real weight =
                                TRANSPOSED ? weight_columns[n].values[d] : weight_rows[d].values[n];
                            sums[r].values[n] += inputs.values[d] * weight;
                        }
                }
            };
#pragma unroll 4
            for (int step = 0; step < K_VECTORS / SLICE_COUNT; step++)
                accumulate((step * SLICE_COUNT + slice) * VK);
            if (slice < K_VECTORS % SLICE_COUNT) accumulate((K_VECTORS - 1 - slice) * VK);
            real* partial_sums = PARTIAL_SUMS + slice * SLICE_STRIDE + tile_column;
            for (int r = 0; r < TILE_ROWS; r++)
                *(Vector<VN>*)(partial_sums + r * TILE_WIDTH) = sums[r];
        }
        __syncthreads();
        for (int index = thread; index < TILE_ROWS * TILE_WIDTH; index += THREAD_COUNT) {
            const int row = first_row + index / TILE_WIDTH;
            const int unit = first_column + index % TILE_WIDTH;
            if (row < row_count && unit < N)
                epilogue(row, unit, sum_slices<SLICE_COUNT, SLICE_STRIDE>(index));
        }
        __syncthreads();
    }
}

// Calls epilogue(row, column) for each element of a matrix with N columns.
template <int N, class Epilogue>
__device__ void for_each_element(int row_count, Epilogue epilogue) {
#pragma unroll 4
    for (int index = threadIdx.x; index < TILE_ROWS * N; index += THREAD_COUNT) {
        const int row = blockIdx.x * TILE_ROWS + index / N;
        if (row < row_count) epilogue(row, index % N);
    }
    __syncthreads();
}

// Calls epilogue(row) in one warp for each row. It may call the three functions below.
template <class Epilogue> __device__ void for_each_row(int row_count, Epilogue epilogue) {
    for (int r = threadIdx.x / WARP_SIZE; r < TILE_ROWS; r += WARP_COUNT) {
        const int row = blockIdx.x * TILE_ROWS + r;
        if (row < row_count) epilogue(row);
    }
    __syncthreads();
}

template <class Function> __device__ void for_each_column(int width, Function function) {
    for (int column = threadIdx.x % WARP_SIZE; column < width; column += WARP_SIZE)
        function(column);
}

template <class Function> __device__ real row_sum(int width, Function get_element) {
    real sum = 0;
    for_each_column(width, [&](int column) { sum += get_element(column); });
    return sum_warp(sum);
}

template <class Function> __device__ real row_max(int width, Function get_element) {
    real largest = get_element(0);
    for_each_column(width, [&](int column) { largest = maximum(largest, get_element(column)); });
    for (int distance = WARP_SIZE / 2; distance; distance /= 2)
        largest = maximum(largest, __shfl_xor_sync(ALL_LANES, largest, distance));
    return largest;
}

// ---- Loops over weights. A thread block computes one tile of one parameter's gradient, and ----
// ---- calls epilogue(index, value) for each element. Its warps split the rows of the block. ----

// The gradient is left.T @ right, for matrices of shapes (rows, M) and (rows, N).
template <int M, int N, class Epilogue>
__device__ void sum_outer_products(
    const real* left, const real* right, int row_count, int tile, Epilogue epilogue
) {
    constexpr int VM = get_vector_size(M);
    constexpr int VN = get_vector_size(N);
    constexpr int TILE_HEIGHT = 4 * VM;
    constexpr int TILE_WIDTH = 8 * VN;
    constexpr int TILES_PER_ROW = (N + TILE_WIDTH - 1) / TILE_WIDTH;
    const int first_m = tile / TILES_PER_ROW * TILE_HEIGHT;
    const int first_n = tile % TILES_PER_ROW * TILE_WIDTH;
    const int warp = threadIdx.x / WARP_SIZE;
    const int tile_m = threadIdx.x % WARP_SIZE / 8 * VM;
    const int tile_n = threadIdx.x % 8 * VN;

    Vector<VN> sums[VM] = {};
    if (first_m + tile_m < M && first_n + tile_n < N) {
#pragma unroll 4
        for (int row = warp; row < row_count; row += WARP_COUNT) {
            const Vector<VM> inputs = load_vector<VM>(left + row * M + first_m + tile_m);
            const Vector<VN> deltas = load_vector<VN>(right + row * N + first_n + tile_n);
            for (int m = 0; m < VM; m++)
                for (int n = 0; n < VN; n++)
                    sums[m].values[n] += inputs.values[m] * deltas.values[n];
        }
    }
    real* partial_sums = PARTIAL_SUMS + (warp * TILE_HEIGHT + tile_m) * TILE_WIDTH + tile_n;
    for (int m = 0; m < VM; m++) *(Vector<VN>*)(partial_sums + m * TILE_WIDTH) = sums[m];
    __syncthreads();
    for (int index = threadIdx.x; index < TILE_HEIGHT * TILE_WIDTH; index += THREAD_COUNT) {
        const int m = first_m + index / TILE_WIDTH;
        const int n = first_n + index % TILE_WIDTH;
        if (m < M && n < N)
            epilogue(m * N + n, sum_slices<WARP_COUNT, TILE_HEIGHT * TILE_WIDTH>(index));
    }
}

// The gradient is the sum of each of the N columns of `matrix`.
template <int N, int ROW_STRIDE, class Epilogue>
__device__ void sum_columns(const real* matrix, int row_count, int tile, Epilogue epilogue) {
    const int column = tile * WARP_SIZE + threadIdx.x % WARP_SIZE;
    real sum = 0;
    if (column < N) {
#pragma unroll 8
        for (int row = threadIdx.x / WARP_SIZE; row < row_count; row += WARP_COUNT)
            sum += matrix[row * ROW_STRIDE + column];
    }
    PARTIAL_SUMS[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x < WARP_SIZE && column < N)
        epilogue(column, sum_slices<WARP_COUNT, WARP_SIZE>(threadIdx.x));
}

// The gradient is stored in `array`.
template <unsigned SIZE, class Epilogue>
__device__ void for_each_weight(const real* array, unsigned tile, Epilogue epilogue) {
    const unsigned index = tile * THREAD_COUNT + threadIdx.x;
    if (index < SIZE) epilogue(index, array[index]);
}
