/** ONNX models as DJL blocks. The native library reads and runs them. */
package dev.corten.internal.onnx;
