"""Branches, loops and tensor arrays."""

import paddle
from paddle import nn
from paddle.tensor import array_length, array_read, array_write, create_array

from tests.conformance.cases import literal_input, normal_input, uniform_input
from tests.conformance.paddle_ops.case import case


def branch_on_sum(x):
    if x.sum() > 0:
        y = x * 2
        x[0] = 3
    else:
        y = x[1:]
    return x, y


def branches(x):
    return *branch_on_sum(x + 1), *branch_on_sum(-x)


def collatz(n, x):
    trip_count = paddle.zeros([], "int64")
    while n != 1:
        if n % 2 == 0:
            n = n // 2
        else:
            n = n * 3 + 1
            x = paddle.sin(x) + 0.5
        trip_count += 1
    return trip_count, x


def nested_loops(x):
    total = paddle.zeros([3])
    for i in range(paddle.shape(x)[0]):
        row = x[i]
        while row.sum() < 20:
            row = row * 2
            if row.max() > 9:
                break
        total = total + row
    while x.sum() < 0:
        x = x + 1
    return total, x


def growing_array(x):
    array = create_array("float32")
    while x.sum() < 200:
        x = x * 2 + 1
        if x.mean() > 3:
            array.append(x)
    return paddle.stack(array), paddle.concat(array, 1), array[0], array[-1]


def array_by_index(x):
    array = create_array("float32")
    for i in range(paddle.shape(x)[0]):
        array_write(x[i] * 2, i, array)
    return array_read(array, array_length(array) - 1), paddle.stack(array, 1)


def shrinking_array(x):
    array = create_array("float32")
    while x.sum() < 200:
        x = x * 2 + 1
        array.append(x)
    last, first = array.pop(), array.pop(0)
    return last, first, paddle.stack(array), paddle.stack(array[1:3])


def cells_in_a_loop(x, lengths, forward_rnn, bidirectional_rnn):
    return paddle.utils.flatten((forward_rnn(x), bidirectional_rnn(x, sequence_length=lengths)))


# Paddle would run a decorator again when it rewrites a function.
case(uniform_input(-3, 4, low=0, high=1))(branches)
case(literal_input(27), normal_input(-2, 3), is_fixture=True)(collatz)
case(uniform_input(-2, 3, low=0, high=1))(nested_loops)
case(uniform_input(-2, 4, low=0, high=1), is_fixture=True)(growing_array)
case(normal_input(-3, 4), is_fixture=True)(array_by_index)
case(uniform_input(-2, 2, low=0, high=1), is_fixture=True)(shrinking_array)
case(
    normal_input(-2, -5, 4),
    literal_input([5, 2], dynamic=True),
    layers=lambda: [nn.RNN(nn.GRUCell(4, 3)), nn.BiRNN(nn.LSTMCell(4, 3), nn.LSTMCell(4, 3))],
)(cells_in_a_loop)
