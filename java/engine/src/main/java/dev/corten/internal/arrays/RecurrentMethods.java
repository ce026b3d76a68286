package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.internal.NDArrayEx;
import ai.djl.nn.recurrent.RNN;

import dev.corten.internal.bridge.Codes.CellKind;
import dev.corten.internal.bridge.Native;

import java.util.Arrays;

/** The recurrent layers of {@link NDArrayEx}. */
interface RecurrentMethods extends NDArrayEx {

    @Override
    default NDList rnn(
            NDArray input,
            NDArray state,
            NDList params,
            boolean biases,
            int layers,
            RNN.Activation activation,
            double dropRate,
            boolean training,
            boolean bidirectional,
            boolean batchFirst) {
        CellKind cell = activation == RNN.Activation.RELU ? CellKind.RELU : CellKind.TANH;
        return run(
                cell,
                input,
                new NDList(state),
                params,
                biases,
                layers,
                training ? dropRate : 0,
                bidirectional,
                batchFirst);
    }

    @Override
    default NDList gru(
            NDArray input,
            NDArray state,
            NDList params,
            boolean biases,
            int layers,
            double dropRate,
            boolean training,
            boolean bidirectional,
            boolean batchFirst) {
        return run(
                CellKind.GRU,
                input,
                new NDList(state),
                params,
                biases,
                layers,
                training ? dropRate : 0,
                bidirectional,
                batchFirst);
    }

    @Override
    default NDList lstm(
            NDArray input,
            NDList states,
            NDList params,
            boolean biases,
            int layers,
            double dropRate,
            boolean training,
            boolean bidirectional,
            boolean batchFirst) {
        return run(
                CellKind.LSTM,
                input,
                states,
                params,
                biases,
                layers,
                training ? dropRate : 0,
                bidirectional,
                batchFirst);
    }

    private static NDList run(
            CellKind cell,
            NDArray input,
            NDList states,
            NDList params,
            boolean biases,
            int layers,
            double dropout,
            boolean bidirectional,
            boolean batchFirst) {
        int firstParam = 1 + states.size();
        return Calls.list(
                h ->
                        Native.recurrent(
                                cell,
                                h[0],
                                Arrays.copyOfRange(h, 1, firstParam),
                                Arrays.copyOfRange(h, firstParam, h.length),
                                biases,
                                layers,
                                dropout,
                                bidirectional,
                                batchFirst),
                Calls.join(input, new NDList(states).addAll(params)));
    }
}
